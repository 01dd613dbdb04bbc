"""What goes into a clip, its manifest and its events. Live and offline use this same code."""
