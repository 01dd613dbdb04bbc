"""Copies the small topics of a run from the spool to its continuous bag."""
