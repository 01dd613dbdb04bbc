"""Which boot of the host this is, and when it began."""

import time
from pathlib import Path


def boot_id() -> str:
    """Steady time starts again with each boot."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def boot_time() -> int:
    """When the host started, by the wall clock as it is now. Being descheduled can only make a reading too early."""
    return max(time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) for _ in range(3))
