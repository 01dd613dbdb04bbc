"""What a desk does with a store: the catalog of its events, downloads and the web page."""
