"""Times are integer nanoseconds."""

from typing import Any

SECOND = 10**9
FOREVER = 2**63 - 1
LONGEST_SILENCE = 3600 * SECOND  # in a recording, a longer one is a step of the clock
TIME_UNITS = {  # in seconds
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "D", "day", "days"), 86400),
    **dict.fromkeys(("w", "W", "week", "weeks"), 7 * 86400),
    **dict.fromkeys(("y", "year", "years"), 365 * 86400),
}


def nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


def stamp_time(stamp: Any) -> int:
    """Converts a builtin_interfaces/Time, as rclpy or rosbags gives it."""
    return int(stamp.sec * SECOND + stamp.nanosec)
