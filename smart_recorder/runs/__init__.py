"""The output folder: its runs and clips, and what has become of each."""
