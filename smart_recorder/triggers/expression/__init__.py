"""The expressions of the `condition` trigger: Python syntax, but never run as Python."""
