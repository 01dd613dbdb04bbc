"""The way from a robot to a desk: the store, the uploader, the catalog and its web page."""
