"""The loop of a node that polls its subscriptions."""

import time
from collections.abc import Callable

from rclpy.executors import SingleThreadedExecutor

_DRAIN_PERIOD = 0.02
_SERVICE_PERIOD = 0.25
_REPORT_PERIOD = 1.0


def poll(
    executor: SingleThreadedExecutor, drain: Callable[[], None], report: Callable[[], None], until: Callable[[], bool]
) -> None:
    reported = serviced = -_REPORT_PERIOD
    while not until():
        now = time.monotonic()
        drain()
        if now - reported >= _REPORT_PERIOD:
            report()
            reported = now
        if now - serviced >= _SERVICE_PERIOD:
            executor.spin_once(timeout_sec=0)  # the parameter services
            serviced = now
        time.sleep(max(0.0, now + _DRAIN_PERIOD - time.monotonic()))
    drain()
