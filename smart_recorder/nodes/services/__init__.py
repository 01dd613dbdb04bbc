"""The services that our nodes offer. Their callers are in `clients`."""
