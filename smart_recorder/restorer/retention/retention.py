"""Holds the output to `max_size` and `min_free`, by deleting what we wrote and nothing else."""

import contextlib
import logging
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from smart_recorder.bags import metadata
from smart_recorder.clips.events import append_events
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.config.limits import usable_min_free
from smart_recorder.config.schema import Output, Upload
from smart_recorder.core import files
from smart_recorder.core.errors import Error
from smart_recorder.restorer.continuous.file_list import finished_files
from smart_recorder.restorer.problems import Problems, describe
from smart_recorder.restorer.retention.only_copies import OnlyCopies
from smart_recorder.runs.age import Ages
from smart_recorder.runs.inventory import Inventory, Item, file_size
from smart_recorder.runs.layout import DELETED_FILE
from smart_recorder.spool.folders import OutputFolder

log = logging.getLogger(__name__)


class Growing(NamedTuple):
    """Bytes that cannot be deleted yet. They never push out a clip of a higher priority."""

    priority: int
    size: int
    kind: str  # "draft", "continuous" or "spool"


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(path).free


class Retention:
    def __init__(
        self,
        output: OutputFolder,
        settings: Output,
        ages: Ages,
        problems: Problems,
        free_bytes: Callable[[Path], int] = _free_bytes,
        upload: Upload | None = None,
    ) -> None:
        self.warning = ""
        self.deletions = self.deleted_bytes = 0
        self.only_copies = OnlyCopies(upload or Upload())
        self._root, self._settings, self._problems, self._free_bytes = output.root, settings, problems, free_bytes
        self._inventory = Inventory(output.root, ages)
        self._growing: Sequence[Growing] = ()

    @cached_property
    def _min_free(self) -> int:
        return usable_min_free(self._settings.min_free, self._root)

    def enforce(
        self,
        active: Collection[str] = (),
        growing: Callable[[], Sequence[Growing]] = tuple,
        awaiting_hook: Set[str] = frozenset(),
    ) -> bool:
        """`active` names the runs that are being written. Returns whether the limits are held."""
        self.warning = ""
        if self._settings.max_size is None and self._free_bytes(self._root) >= self._min_free:
            return True
        self._growing = growing()
        self._inventory.update(active, awaiting_hook)
        while self._exceeded():
            self._inventory.update(active, awaiting_hook, before_deleting=True)
            with contextlib.closing(self._inventory.items()) as items:
                if self._make_room(items, active):
                    break
        return not self._exceeded()

    def _make_room(self, items: Iterable[Item], active: Collection[str]) -> bool:
        """Returns False if an upload has changed the order of the items."""
        for item in items:
            if self._inventory.have_marks_changed():
                return False
            try:
                if not item.is_clip:
                    self._shorten_continuous(item, is_active=item.path.parent.name in active)
                elif limit := self._exceeded(below=item.priority if item.is_only_copy else None):
                    self._delete_clip(item, limit)
                else:
                    if self._exceeded(below=item.priority, kinds=("continuous",)):
                        self.warning = f"{self._exceeded()} is not held: only clips of a higher priority are left"
                    return True
            except (OSError, Error) as error:
                self._problems.report(f"cannot delete from {item.path}: {describe(error)}")
            if not self._exceeded():
                return True
        if limit := self._exceeded():
            self.warning = f"{limit} cannot be held: nothing of ours is left to delete"
        return True

    def _exceeded(self, below: int | None = None, kinds: Collection[str] = ("draft", "continuous", "spool")) -> str:
        """The limit that is passed, even without the growing things of those kinds whose priority is `below`."""
        ignored = [g for g in self._growing if below is not None and g.priority < below and g.kind in kinds]
        used = self._inventory.used + sum(g.size for g in self._growing if g.kind == "draft")
        used -= sum(g.size for g in ignored if g.kind != "spool")  # max_size does not count the spool
        if self._settings.max_size is not None and used > self._settings.max_size:
            return "output.max_size"
        free = self._free_bytes(self._root) + sum(g.size for g in ignored)
        return "output.min_free" if free < self._min_free else ""

    def _delete_clip(self, item: Item, limit: str) -> None:
        members = [item.path / name for name in item.members]
        record, events = item.path.parents[1] / DELETED_FILE, []
        size = sum(map(file_size, members)) + file_size(record)
        with contextlib.suppress(OSError, Error):  # an uploader may have taken it
            events = manifest.events if (manifest := read_manifest(item.path)) else []
        for member in members:
            member.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # someone's notes may be in it
            item.path.rmdir()
        if events:
            with contextlib.suppress(OSError):  # written last, since a full disk has no room for it before
                append_events(record, events)
        self._deleted(item, item.path, size - file_size(record), limit)

    def _shorten_continuous(self, item: Item, *, is_active: bool) -> None:
        folder = item.path
        if is_active:  # its writer repairs it, since only that knows which file is open
            try:
                left = metadata.load_files(folder)
            except (LookupError, TypeError, ValueError, AttributeError, Error):
                return
        else:
            left = finished_files(folder, self._settings.storage, self._problems)
        for name in [info.name for info in left if item.is_only_copy or info.name in item.members]:
            if not (limit := self._exceeded()):
                return
            path, listing = folder / name, folder / metadata.FILE_NAME
            size = file_size(path) + file_size(listing)
            path.unlink(missing_ok=True)
            if left := [info for info in left if (folder / info.name).exists()]:
                with contextlib.suppress(OSError):  # on a disk that is still full; the next deletion tries again
                    metadata.store_files(folder, left)
            else:
                listing.unlink(missing_ok=True)
            self._deleted(item, path, size - file_size(listing), limit)

    def _deleted(self, item: Item, path: Path, size: int, limit: str) -> None:
        if size:
            self._inventory.deleted(item, size)
            self.deletions += 1
            self.deleted_bytes += size
            log.warning("%s: deleted %s (%d bytes)", limit, path, size)
            if item.is_only_copy:
                self.only_copies.note(path, limit, is_clip=item.is_clip)
            files.sync(path.parent)
