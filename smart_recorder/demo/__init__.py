"""The simulated vehicle, and what the demo does around its drive."""
