"""The one index of an output folder. It lives in memory and is built from the runs, so a full disk cannot stop it."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from smart_recorder.bags import metadata
from smart_recorder.runs.contents import Item, RunContents, read_run, size_of
from smart_recorder.runs.layout import CONTINUOUS, DELETED_FILE, EVENTS_FILE, RUN_FILE, UPLOADED_FILE
from smart_recorder.runs.record import RunRecords
from smart_recorder.runs.walker import is_run
from smart_recorder.runs.watch import RunWatch
from smart_recorder.spool.folders import RUN_NAME

_REREAD_SHARE = 0.005  # of a core, however many runs there are
_QUICK_REREAD = 0.05  # seconds
_LISTS = EVENTS_FILE, DELETED_FILE, UPLOADED_FILE, RUN_FILE, f"{CONTINUOUS}/{metadata.FILE_NAME}"


class IndexedRun(NamedTuple):
    contents: RunContents
    items: list[Item]  # those that are as we wrote them, and so are ours to delete
    item_bytes: int
    kept_clips: list[Item]  # those that are renamed, copied or damaged
    kept_bytes: int  # of those clips and the run's lists


class RunIndex:
    """Holds the runs that recorders have written there. It visits an old run only now and then."""

    def __init__(self, root: Path, records: RunRecords) -> None:
        self.runs: dict[Path, IndexedRun] = {}
        self.version = 0  # it rises whenever a run is read
        self._root = root
        self._records = records
        self._watch = RunWatch(root)
        self._unread: set[Path] = set()
        self._costs: dict[Path, float] = {}  # the CPU seconds that reading each run took
        self._reread_at = time.monotonic()

    def refresh(self, deadline: float) -> bool:
        """Reads what has changed, and returns whether it got through by the deadline."""
        self.mark_changed(self._watch.changed())
        # The watch cannot see that another program has taken files out of a clip's folder.
        if time.monotonic() - self._reread_at > sum(self._costs.values()) / _REREAD_SHARE:
            self._reread_at = time.monotonic()
            self.mark_changed(self.runs)
        while self._unread:
            self._read(self._unread.pop())
            if time.monotonic() > deadline:
                break
        return not self._unread

    def check_old_runs(self) -> None:
        """Catches up with the runs that `refresh` seldom visits, as is due before anything is deleted."""
        self.mark_changed(self._watch.changed(survey=True))
        if sum(self._costs.values()) < _QUICK_REREAD:
            self.mark_changed(self.runs)
        while self._unread:
            self._read(self._unread.pop())

    def mark_changed(self, folders: Iterable[Path]) -> None:
        self._unread.update(folder for folder in folders if RUN_NAME.fullmatch(folder.name))

    def _read(self, folder: Path) -> None:
        started = time.thread_time()
        self.version += 1
        self.runs.pop(folder, None)
        self._costs.pop(folder, None)
        with contextlib.suppress(OSError):  # what cannot be read cannot be deleted either
            if is_run(folder):
                contents = read_run(folder, self._root, with_events=False)
                contents.age = self._records.age(folder)
                found = [*contents.continuous, *contents.clips.values()]
                items = [item for item in found if not item.is_renamed and not item.damage]
                others = [*(item for item in found if item.is_renamed or item.damage), *contents.copies]
                kept = [clip for clip in others if not clip.path.is_symlink()]
                kept_bytes = size_of(f"{folder}/{name}" for name in _LISTS) + sum(clip.size for clip in kept)
                self.runs[folder] = IndexedRun(contents, items, sum(item.size for item in items), kept, kept_bytes)
                self._costs[folder] = time.thread_time() - started
