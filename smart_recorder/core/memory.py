"""Keeps a long-lived process small. It does nothing without glibc."""

import ctypes
import mmap
from pathlib import Path

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8
_SETTLING, _FIRST_WATCH, _LONGEST_WATCH = 0.5, 2.0, 30.0
_PEAK = 8 << 20  # bytes above the usual


def share_one_heap() -> None:
    """Call it before any thread starts. Each would otherwise get a heap that stays as large as it has ever been."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Gives freed memory back to the system. Using it again costs page faults, so call it only after a peak."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def _private_bytes() -> int:
    _, resident, shared, *_ = Path("/proc/self/statm").read_text().split()
    return (int(resident) - int(shared)) * mmap.PAGESIZE


class PeakReleaser:
    """Releases memory after a peak, and leaves alone what a steady load uses again and again."""

    def __init__(self) -> None:
        self._released_at = 0.0
        self._watch = _FIRST_WATCH  # short after a peak, since a second one may have passed for usual
        self._usual: int | None = None  # what the process had grown back to soon after the last release

    def check(self, now: float, *, is_peak: bool) -> None:
        """Call it often. With `is_peak`, what the process holds now is known not to be usual."""
        age = now - self._released_at
        if is_peak:
            self._usual = 0
        elif age < _SETTLING:
            return
        elif self._usual is None:
            self._usual = _private_bytes()
        elif _private_bytes() > self._usual + _PEAK:
            self._release(now, _FIRST_WATCH)
        elif age > self._watch:
            self._release(now, _LONGEST_WATCH)

    def _release(self, now: float, watch: float) -> None:
        release_free_memory()
        self._released_at, self._usual, self._watch = now, None, watch
