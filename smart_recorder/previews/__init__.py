"""Small pictures, videos and signals of a recording, for the store and the report."""
