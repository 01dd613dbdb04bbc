"""A black box for ROS 2: keeps small topics always, and large ones around events."""

__version__ = "0.1.0"
