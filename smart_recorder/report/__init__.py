"""One HTML page about a recording: what happened, what was saved, and whether to trust it."""
