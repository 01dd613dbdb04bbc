"""Bounds the end of a process whose work is done.

Fast DDS shares locks between processes, so leaving it can block after a peer was killed.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from contextlib import suppress

_LIMIT = 5
_SIGEV_THREAD = 2
_teardowns: list[Callable[[], None]] = []


class _SignalEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("rest", ctypes.c_byte * 64),
    )


def defer_teardown(teardown: Callable[[], None]) -> None:
    """Puts `teardown` off until the results are out and the exit status is known."""
    _teardowns.append(teardown)


def finish_process(status: int) -> None:
    """The process ends with `status` even if a teardown, or a C++ destructor after it, never returns."""
    if not _teardowns:
        return
    with suppress(OSError):
        sys.stdout.flush()
    # A timer of libc, as a Python thread would wait for the GIL that rclpy holds.
    libc, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    event = _SignalEvent(status, 0, _SIGEV_THREAD, ctypes.cast(libc["_exit"], ctypes.c_void_p))
    libc.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer))
    libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, _LIMIT, 0), None)
    while _teardowns:
        _teardowns.pop()()
