"""Shows a stored clip in Rerun's web viewer."""
