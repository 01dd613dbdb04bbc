"""Looks at what was recorded: summaries, checks and comparisons."""
