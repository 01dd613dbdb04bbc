"""The ROS 1 bag format."""
