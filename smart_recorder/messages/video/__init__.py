"""Messages that hold video."""
