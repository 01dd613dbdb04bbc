"""Segment files, which hold hyperframes on disk."""
