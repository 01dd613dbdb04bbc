"""Times are integer nanoseconds."""

from typing import Any

SECOND = 10**9
FOREVER = 2**63 - 1
LONGEST_SILENCE = 3600 * SECOND  # in a recording, a longer one is a step of the clock


def nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


def stamp_time(stamp: Any) -> int:
    """Converts a builtin_interfaces/Time, as rclpy or rosbags gives it."""
    return int(stamp.sec * SECOND + stamp.nanosec)
