"""Any other storage, through rosbag2_py and its plugins."""
