"""rosbag2 in and out, and message types. None of it needs ROS."""
