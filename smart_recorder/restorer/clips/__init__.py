"""Writes the clips of a run from the spool."""
