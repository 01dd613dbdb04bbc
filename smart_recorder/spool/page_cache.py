"""Keeps the spool from filling the page cache."""

import contextlib
import os
import time
from collections import deque
from pathlib import Path

_KEPT_SECONDS = 2.0  # in which the restorer reads the small topics


class PageCache:
    """Most of the spool is never read. Its pages would push out the robot's own, and reused pages cost less CPU."""

    def __init__(self) -> None:
        self._synced: deque[tuple[float, Path, int]] = deque()

    def note_synced(self, path: Path, size: int) -> None:
        """Takes note that the first `size` bytes of a file are on disk, and drops those that have been for a while."""
        now = time.monotonic()
        self._synced.append((now, path, size))
        while now - self._synced[0][0] > _KEPT_SECONDS:
            _, old_path, old_size = self._synced.popleft()
            with contextlib.suppress(OSError), old_path.open("rb", buffering=0) as file:  # it may have been pruned
                os.posix_fadvise(file.fileno(), 0, old_size, os.POSIX_FADV_DONTNEED)
