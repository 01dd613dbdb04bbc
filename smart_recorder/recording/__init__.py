"""From messages to the spool (`capture`), and from the spool to bags (`restoring`). None of it needs ROS."""
