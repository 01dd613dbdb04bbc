"""Carries topics between machines as windows of hyperframes. None of it needs ROS."""
