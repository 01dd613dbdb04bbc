"""The loop of a node that takes its messages in batches, and sleeps in between."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rclpy.executors import SingleThreadedExecutor

LONGEST_WAIT = 0.25  # signals are noticed only between waits

_REPORT_PERIOD = 1.0
_CALLBACK_PERIOD = 0.02
_MARGIN = 0.001  # so that a window as long as the period is over at the next turn


class Tasks:
    """Work that other threads hand to the loop, which does it after a drain."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], None], threading.Event]] = deque()

    @property
    def are_waiting(self) -> bool:
        return bool(self._waiting)

    def submit(self, task: Callable[[], None]) -> threading.Event:
        """The result is set once the task is done."""
        self._waiting.append((task, done := threading.Event()))
        return done

    def run(self) -> None:
        while self._waiting:
            task, done = self._waiting.popleft()
            task()
            done.set()


def poll(
    *,
    wait: Callable[[float], bool],
    drain: Callable[[], None],
    report: Callable[[], None],
    until: Callable[[], bool],
    period: Callable[[], float] = lambda: LONGEST_WAIT,
) -> None:
    """Drains every `period`, and whenever `wait` ends early with True. Reports once a second."""
    drain_at = report_at = length = 0.0
    is_urgent = False
    while not until():
        now = time.monotonic()
        if is_urgent or now >= drain_at:
            drain()
            is_due, started, length = now >= drain_at, drain_at - length, period() + _MARGIN
            drain_at = (now if is_due else started) + length
            if now >= report_at - length / 2:
                report()
                report_at = max(report_at + _REPORT_PERIOD, now + _REPORT_PERIOD / 2)
        is_urgent = wait(min(drain_at - time.monotonic(), LONGEST_WAIT + _MARGIN))
    drain()


@contextmanager
def spinning(executor: SingleThreadedExecutor) -> Iterator[None]:
    """Runs the node's callbacks, such as its parameter services, on a thread that sleeps until there is one."""
    done = threading.Event()

    def spin() -> None:
        while not done.wait(_CALLBACK_PERIOD):  # under use_sim_time, rclpy would handle every /clock
            executor.spin_once()

    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        executor.create_task(lambda: None)
        thread.join(1)
