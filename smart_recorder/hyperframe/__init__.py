"""The hyperframe format, as docs/spec/hyperframes.md specifies it."""
