"""What `play` publishes, and the rviz view of it."""
