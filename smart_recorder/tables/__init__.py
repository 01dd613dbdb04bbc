"""Messages as Arrow tables. Every module here needs pyarrow, so callers import them late."""
