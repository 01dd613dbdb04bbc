"""The process that sends a robot's events, previews and clips to a store."""
