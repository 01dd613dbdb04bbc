"""The hyperframe format, as docs/format.md specifies it."""
