"""Holds the output to `max_size` and `min_free`, by deleting what we wrote and nothing else."""

import contextlib
import json
import logging
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from smart_recorder.bags import metadata
from smart_recorder.clips.layout import CLIP_FILE, CLIPS, CONTINUOUS, EVENTS_FILE
from smart_recorder.config.schema import Output
from smart_recorder.core import files
from smart_recorder.core.errors import Error
from smart_recorder.core.units import FOREVER
from smart_recorder.spool.folders import RUN_NAME, OutputFolder

log = logging.getLogger(__name__)


class _Item(NamedTuple):
    """A finished continuous file, or a clip. They sort in the order in which they are given up."""

    is_clip: bool
    priority: int
    run: str
    age: int
    path: Path
    members: tuple[Path, ...]
    size: int


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(path).free


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # an uploader may take files at any time
        return 0


class Retention:
    def __init__(self, output: OutputFolder, settings: Output, free_bytes: Callable[[Path], int] = _free_bytes) -> None:
        self.warning = ""
        self._output, self._settings, self._free_bytes = output, settings, free_bytes
        self._clips: dict[Path, _Item | None] = {}

    def enforce(self, writing_priority: int = FOREVER) -> None:
        """A clip that is still being written, at `writing_priority`, never pushes out a more important one."""
        max_size, min_free = self._settings.max_size, self._settings.min_free or 0
        self.warning = ""
        if max_size is None and self._free_bytes(self._output.root) >= min_free:
            return
        runs = [
            run for run in self._output.root.iterdir() if RUN_NAME.fullmatch(run.name) and (run / EVENTS_FILE).exists()
        ]
        folders = (folder for run in runs for folder in run.glob(f"{CLIPS}/*"))
        self._clips = {folder: self._clips.get(folder) or _read_clip(folder) for folder in folders}
        clips = [clip._replace(size=sum(map(_size, clip.members))) for clip in self._clips.values() if clip]
        clips = [clip for clip in clips if clip.size]
        loose = (
            path
            for run in runs
            for path in (
                run / EVENTS_FILE,
                *run.glob(f"{CONTINUOUS}/{CONTINUOUS}_*"),
                run / CONTINUOUS / metadata.FILE_NAME,
            )
        )
        used = sum(clip.size for clip in clips) + sum(map(_size, (*loose, *self._output.state.glob(f"*/{CLIPS}/*/*"))))

        def cause() -> str:
            if max_size is not None and used > max_size:
                return "output.max_size"
            return "output.min_free" if self._free_bytes(self._output.root) < min_free else ""

        for item in sorted([*clips, *(item for run in runs for item in _read_continuous(run))]) if cause() else ():
            if not (reason := cause()) or (item.is_clip and item.priority > writing_priority):
                return
            _delete(item)
            log.warning("%s: deleted %s (%d bytes)", reason, item.path, item.size)
            used -= item.size
        if reason := cause():
            self.warning = f"{reason} cannot be held: nothing of ours is left to delete"


def _read_clip(folder: Path) -> _Item | None:
    """None for a folder that is not a clip of ours."""
    try:
        facts = json.loads((folder / CLIP_FILE).read_bytes())
        members = (*(folder / Path(name).name for name in facts["files"]), folder / CLIP_FILE)
        item = _Item(True, int(facts["priority"]), folder.parents[1].name, int(facts["begin"]), folder, members, 0)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    is_own = not folder.is_symlink() and folder.name == facts.get("name")  # a copy that a user made is theirs
    return item if is_own else None


def _read_continuous(run: Path) -> Iterator[_Item]:
    with contextlib.suppress(Error, OSError, KeyError, ValueError):
        for number, info in enumerate(metadata.load_files(run / CONTINUOUS)):
            path = run / CONTINUOUS / info.name
            yield _Item(False, 0, run.name, number, path, (path,), _size(path))


def _delete(item: _Item) -> None:
    for member in item.members:
        member.unlink(missing_ok=True)
    if item.is_clip:
        with contextlib.suppress(OSError):  # someone's notes may be in it
            item.path.rmdir()
    elif left := [info for info in metadata.load_files(item.path.parent) if (item.path.parent / info.name).exists()]:
        with contextlib.suppress(OSError):  # on a disk that is still full; the next deletion tries again
            metadata.store_files(item.path.parent, left)
    else:
        (item.path.parent / metadata.FILE_NAME).unlink(missing_ok=True)
    files.sync(item.path.parent)
