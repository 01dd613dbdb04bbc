"""What the runs in an output folder hold. Old runs are remembered, so that a check need not visit them."""

import bisect
import contextlib
import heapq
import os
import time
from collections.abc import Collection, Generator, Set
from pathlib import Path
from typing import NamedTuple

from smart_recorder.bags import metadata
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.core.errors import Error
from smart_recorder.runs.age import Ages
from smart_recorder.runs.layout import CLIPS, CONTINUOUS, DELETED_FILE, EVENTS_FILE, UPLOADED_FILE
from smart_recorder.runs.upload_notices import Notices
from smart_recorder.runs.uploads import read_uploaded
from smart_recorder.spool.folders import RUN_NAME

_SURVEY_SHARE = 0.005  # of a core, however many runs there are
_QUICK_SURVEY = 0.05


class Item(NamedTuple):
    """A clip, a run's continuous bag, or the uploaded files of that. They sort in the order in which they go."""

    is_only_copy: bool
    is_clip: bool
    awaits_hook: bool
    priority: int
    age: tuple[int, ...]
    path: Path
    members: tuple[str, ...] = ()


class _Marks(NamedTuple):
    """A run's list of what is uploaded, and what tells that version of the file from others."""

    size: int = 0
    changed: int = 0
    paths: frozenset[str] = frozenset()


def file_size(path: Path | str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116
    except OSError:  # an uploader may take files at any time
        return 0


def _version(path: str) -> tuple[int, int]:
    try:
        facts = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0, 0
    return facts.st_size, facts.st_mtime_ns


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


class Inventory:
    def __init__(self, root: Path, ages: Ages) -> None:
        self._root, self._ages = root, ages
        self._clips: dict[str, Item] = {}
        self._active: dict[str, tuple[int, list[Item]]] = {}
        self._old: dict[str, tuple[int, list[Item]]] = {}
        self._marks: dict[str, _Marks] = {}
        self._notices, self._newly_marked = Notices(root), set[str]()
        self._awaiting_hook: Set[str] = frozenset()
        self._old_bytes = 0
        self._old_items: list[Item] = []
        self._survey_due = self._survey_cost = 0.0

    @property
    def used(self) -> int:
        return self._old_bytes + sum(size for size, _ in self._active.values())

    def have_marks_changed(self) -> bool:
        """Since the last update."""
        for run in filter(RUN_NAME.fullmatch, self._notices.take()):
            if run in self._marks and _version(f"{self._root}/{run}/{UPLOADED_FILE}") != self._marks[run][:2]:
                self._newly_marked.add(run)
        return bool(self._newly_marked)

    def update(self, active: Collection[str], awaiting_hook: Set[str], *, before_deleting: bool = False) -> None:
        """`active` names the runs that are being written. The others change only if someone else changes them."""
        self.have_marks_changed()
        changed = self._newly_marked | {key.partition("/")[0] for key in awaiting_hook ^ self._awaiting_hook}
        self._newly_marked, self._awaiting_hook = set(), awaiting_hook
        if time.monotonic() >= self._survey_due or (before_deleting and self._survey_cost < _QUICK_SURVEY):
            self._survey(active)
        else:
            for run in changed.union(active):
                self._forget(run)
            for run in changed.union(self._active).difference(active):
                size, items = self._old[run] = self._scan(run, self._clips)
                self._old_bytes += size
                for item in items:
                    bisect.insort(self._old_items, item)
        self._active = {run: self._scan(run, self._clips) for run in active}

    def items(self) -> Generator[Item, None, None]:
        """In the order in which they are given up. Asking for the next one says that the last is used up."""
        active = sorted(item for _, items in self._active.values() for item in items)
        spent = 0
        try:
            for item in heapq.merge(self._old_items, active):
                yield item
                spent += spent < len(self._old_items) and item is self._old_items[spent]
        finally:
            del self._old_items[:spent]

    def deleted(self, item: Item, size: int) -> None:
        run = (item.path.parents[1] if item.is_clip else item.path.parent).name
        runs = self._active if run in self._active else self._old
        held, items = runs[run]
        runs[run] = held - size, items
        if runs is self._old:
            self._old_bytes -= size

    def _forget(self, run: str) -> None:
        size, items = self._old.pop(run, (0, []))
        self._old_bytes -= size
        for item in items:
            place = bisect.bisect_left(self._old_items, item)
            if self._old_items[place : place + 1] == [item]:
                del self._old_items[place]

    def _survey(self, active: Collection[str]) -> None:
        started = time.thread_time()
        known, self._clips = self._clips, {}
        runs = [run for run in _names(str(self._root)) if RUN_NAME.fullmatch(run) and run not in active]
        self._old = {run: self._scan(run, known) for run in runs}
        self._marks = {run: marks for run, marks in self._marks.items() if run in self._old or run in active}
        scans = self._old.values()
        self._old_bytes = sum(size for size, _ in scans)
        self._old_items = sorted(item for _, items in scans for item in items)
        self._survey_cost = time.thread_time() - started
        self._survey_due = time.monotonic() + self._survey_cost / _SURVEY_SHARE

    def _scan(self, run: str, known: dict[str, Item]) -> tuple[int, list[Item]]:
        folder = f"{self._root}/{run}"  # text, since making a Path costs more than the system call
        marks = self._read_marks(run, folder)
        if not os.path.exists(f"{folder}/{EVENTS_FILE}"):  # noqa: PTH110
            return 0, []
        size, items = file_size(f"{folder}/{EVENTS_FILE}") + file_size(f"{folder}/{DELETED_FILE}") + marks.size, []
        names = _names(f"{folder}/{CONTINUOUS}")
        for name in names:
            if name.startswith(f"{CONTINUOUS}_") or name == metadata.FILE_NAME:
                size += file_size(f"{folder}/{CONTINUOUS}/{name}")
            if name == metadata.FILE_NAME:
                items.append(Item(True, False, False, 0, (self._ages.rank(run),), Path(folder, CONTINUOUS)))
                if uploaded := tuple(file for file in names if f"{CONTINUOUS}/{file}" in marks.paths):
                    items.append(items[-1]._replace(is_only_copy=False, members=uploaded))
        for name in _names(f"{folder}/{CLIPS}"):
            path = f"{folder}/{CLIPS}/{name}"
            if clip := known.get(path) or self._read_clip(run, Path(path)):
                self._clips[path] = clip
                if clip_size := sum(file_size(f"{path}/{member}") for member in clip.members):
                    size += clip_size
                    is_uploaded, awaits_hook = f"{CLIPS}/{name}" in marks.paths, f"{run}/{name}" in self._awaiting_hook
                    items.append(clip._replace(is_only_copy=not is_uploaded, awaits_hook=awaits_hook))
        return size, items

    def _read_marks(self, run: str, folder: str) -> _Marks:
        version = _version(f"{folder}/{UPLOADED_FILE}")  # first, so that a line that comes meanwhile is noticed
        if version != self._marks.setdefault(run, _Marks())[:2]:
            self._marks[run] = _Marks(*version)
            with contextlib.suppress(OSError):
                self._marks[run] = _Marks(*version, frozenset(mark.path for mark in read_uploaded(Path(folder))))
        return self._marks[run]

    def _read_clip(self, run: str, folder: Path) -> Item | None:
        """None for a folder that is not a clip of ours. A copy that a user made is theirs."""
        try:
            manifest = read_manifest(folder)
        except (OSError, Error):
            return None
        if manifest is None or folder.is_symlink() or folder.name != manifest.name:
            return None
        age = self._ages.rank(run), self._ages.rank(f"{run}/{folder.name}"), manifest.begin
        members = *(Path(name).name for name in manifest.files), CLIP_FILE
        return Item(True, True, False, manifest.priority, age, folder, members)
