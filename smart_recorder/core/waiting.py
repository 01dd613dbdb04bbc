"""Ways to sleep until something happens, where polling would cost CPU on an idle robot."""

import ctypes
import os
import select
import signal
from collections.abc import Iterable
from pathlib import Path

# From sys/inotify.h.
_IN_CLOSE_WRITE, _IN_MOVED_FROM, _IN_MOVED_TO, _IN_DELETE, _IN_MOVE_SELF = 0x8, 0x40, 0x80, 0x200, 0x800
_FILE_CHANGES = _IN_CLOSE_WRITE | _IN_MOVED_FROM | _IN_MOVED_TO | _IN_DELETE
_READ_SIZE = 1 << 16


def _sleep_on(descriptors: Iterable[int], timeout: float | None) -> None:
    """Until one of them can be read. What it holds is thrown away."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    for descriptor, _ in poller.poll(None if timeout is None else max(0.0, timeout) * 1000):
        os.read(descriptor, _READ_SIZE)


class Signals:
    """Tells of each signal that has a Python handler. Only the main thread can make one, and a process has one."""

    def __init__(self) -> None:
        self._read_end, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)

    def wait(self, timeout: float | None = None) -> None:
        """Returns at once if a signal came since the last call."""
        _sleep_on([self._read_end], timeout)


class FolderWatch:
    """Tells when a file in one of some folders is written, moved or removed, or a folder is moved."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._inotify: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._interrupts = os.eventfd(0)

    def watch(self, folders: Iterable[Path]) -> bool:
        """Returns False if a folder is missing, or if the system's limit on watches is reached."""
        masks: dict[Path, int] = {}
        for folder in folders:
            masks = dict.fromkeys(folder.parents, _IN_MOVE_SELF) | masks | {folder: _IN_MOVE_SELF | _FILE_CHANGES}
        watches = [self._libc.inotify_add_watch(self._inotify, bytes(path), mask) for path, mask in masks.items()]
        return all(watch >= 0 for watch in watches)

    def wait(self, timeout: float) -> None:
        _sleep_on([self._inotify, self._interrupts], timeout)

    def interrupt(self) -> None:
        os.eventfd_write(self._interrupts, 1)

    def close(self) -> None:
        os.close(self._interrupts)
        if self._inotify >= 0:
            os.close(self._inotify)
