"""Lock files that stay in place even if someone removes the folder that they are in."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from smart_recorder.core import files
from smart_recorder.core.waiting import FolderWatch

log = logging.getLogger(__name__)

_TIMEOUT = 0.5  # another process may hold a lock for a moment, just to see whether it is free
_CHECK_PERIOD = 0.15
_QUIET_PERIOD = 10.0  # for the changes that no watch reports, such as those that another host makes


class Locks:
    """Holds its locks until it is closed. `upkeep` is called at every check, to put other files back."""

    def __init__(self, upkeep: Callable[[], object] | None = None) -> None:
        self._held: dict[Path, IO[bytes]] = {}
        self._upkeep = upkeep
        self._closing = threading.Event()
        self._watch = FolderWatch()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def acquire(self, path: Path) -> bool:
        deadline = time.monotonic() + _TIMEOUT
        while not (lock := files.try_lock(path)) and time.monotonic() < deadline:
            time.sleep(0.05)
        if lock:
            if old := self._held.get(path):
                old.close()
            self._held[path] = lock
        return lock is not None

    def keep(self) -> None:
        self._keeper.start()

    def close(self) -> None:
        self._closing.set()
        self._watch.interrupt()
        if self._keeper.is_alive():
            self._keeper.join()
        self._watch.close()
        for lock in self._held.values():
            lock.close()

    def _keep(self) -> None:
        while not self._closing.wait(_CHECK_PERIOD):
            is_watched = self._watch.watch({path.parent for path in self._held})
            lost = [path for path, lock in self._held.items() if not _is_at(lock, path)]
            if lost and self._closing.wait(_CHECK_PERIOD):  # lets the removal finish, which new files would upset
                return
            with contextlib.suppress(OSError):  # the writers report a folder that cannot be written
                for path in lost:
                    files.make_folder(path.parent)
                    if self.acquire(path):
                        log.warning("%s was removed, and is locked again", path)
                    else:
                        log.error("%s was removed, and another process has locked it", path)
                if self._upkeep:
                    self._upkeep()
            if is_watched and not lost:
                self._watch.wait(_QUIET_PERIOD)


def _is_at(lock: IO[bytes], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(lock.fileno()), path.stat())
    except OSError:
        return False
