"""The simulated vehicle of the demo."""
