"""Checks and comparisons of recordings, and of the machine."""
