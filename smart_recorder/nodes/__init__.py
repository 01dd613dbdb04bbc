"""Thin rclpy shells. Nothing else imports ROS."""
