"""What the status says about the whole recorder."""
