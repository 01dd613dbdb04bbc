"""What the runs on a robot hold that could be uploaded."""

import contextlib
import hashlib
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from smart_recorder.bags import metadata
from smart_recorder.bags.cyber.folder import record_files
from smart_recorder.bags.storage import selecting
from smart_recorder.clips.events import read_events
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.clips.vehicle import vehicle_name
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import Error
from smart_recorder.core.model import Event
from smart_recorder.core.topics import STATIC_INFO_TOPIC, is_own
from smart_recorder.runs.layout import CLIPS, CONTINUOUS, DELETED_FILE, EVENTS_FILE, RECEIPT_FILE
from smart_recorder.runs.uploads import UPLOAD_STATUS_FILE
from smart_recorder.sources import open_source
from smart_recorder.sources.run_folder import is_run_folder

log = logging.getLogger(__name__)

UPLOAD_STATE = UPLOAD_STATUS_FILE.parent

_WATCHED = EVENTS_FILE, DELETED_FILE, CLIPS, f"{CONTINUOUS}/{metadata.FILE_NAME}"


@dataclass(frozen=True)
class Item:
    """A clip, or a finished file of continuous/. `key` changes if another takes its name."""

    key: str
    folder: Path  # of the run
    run: str
    name: str
    size: int
    is_clip: bool = False
    priority: int = 0
    begin: int = 0
    complete: bool = True

    @property
    def relative(self) -> str:
        return f"{CLIPS if self.is_clip else CONTINUOUS}/{self.name}"

    @property
    def path(self) -> Path:
        return self.folder / self.relative


@dataclass
class LocalRun:
    folder: Path
    name: str
    events: dict[str, Event] = field(default_factory=dict)
    clips: dict[str, Item] = field(default_factory=dict)  # by name
    clip_names: dict[str, str] = field(default_factory=dict)  # by an event's id, since 0.1.0 left `clip` out
    deleted: dict[str, Event] = field(default_factory=dict)
    continuous: list[Item] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def plain(text: str, length: int) -> str:
    return re.sub(r"^[.-]|[^A-Za-z0-9_.-]", "_", text)[:length]


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def item_key(name: str, *facts: object) -> str:
    return f"{plain(name, 100)}-{digest(name, *facts)}"


def find_runs(top: Path) -> dict[Path, list[Path]]:
    """The runs at or below `top`, by the folder that keeps their upload state."""
    found: dict[Path, list[Path]] = {top: []} if _keeps_state(top) else {}
    for run in _runs_below(top, set()):
        found.setdefault(next(filter(_keeps_state, (run, *run.parents)), top), []).append(run)
    return found


def _keeps_state(folder: Path) -> bool:
    return os.path.isdir(folder / UPLOAD_STATE) or os.path.isfile(folder / ".state/config.yaml")  # noqa: PTH112, PTH113


def _runs_below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:  # links may form a circle
        return
    seen.add(real)
    if is_run_folder(folder):
        yield folder
        return
    for path in sorted(folder.iterdir(), key=lambda path: (path.is_symlink(), path)):
        if path.is_dir() and not path.name.startswith(".") and path.name != "lost+found":
            yield from _runs_below(path, seen)


def signature(run: str) -> int:
    """It changes when there is something new in the run. Paths are text, since a Path costs more than the call."""
    marks = []
    for name in _WATCHED:
        try:
            status = os.stat(f"{run}/{name}")  # noqa: PTH116
            marks.append((name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_nlink))
        except OSError:
            continue
    return hash(tuple(marks))


def read_run(folder: Path, root: Path) -> LocalRun:
    """What cannot be read is named in `problems`, and does not hide the rest."""
    run = LocalRun(folder, folder.name if folder == root else folder.relative_to(root).as_posix())
    for read in (_read_events, _read_clips, _read_continuous):
        try:
            read(run)
        except (OSError, Error, LookupError, TypeError, ValueError, AttributeError) as error:
            run.problems.append(f"cannot read all of {folder}: {error}")
    return run


def recorded_vehicle(run: LocalRun, config: Config) -> str:
    for item in (*run.clips.values(), *run.continuous)[:3]:
        with contextlib.suppress(OSError, Error):
            source = open_source(item.path)
            if channels := [channel for channel in source.counts if is_own(channel.topic, STATIC_INFO_TOPIC)]:
                return vehicle_name(config, source.messages(selecting(channels)))
    return vehicle_name(config, ())


def _read_events(run: LocalRun) -> None:
    """A line may be half written just now, so damage is no failure. A clip's manifest has its events too."""
    run.deleted = {event.id: event for event in read_events(run.folder / DELETED_FILE, lambda _: None)}
    run.events = run.deleted | {event.id: event for event in read_events(run.folder / EVENTS_FILE, log.warning)}


def _read_clips(run: LocalRun) -> None:
    clips = run.folder / CLIPS
    for path in sorted(clips.iterdir()) if clips.is_dir() else ():
        try:
            key = item_key(path.name, run.folder.name, (path / CLIP_FILE).read_bytes())
            if not (found := _read_clip(run.folder, run.name, path.name, key)):
                continue
        except (FileNotFoundError, NotADirectoryError):  # it is no clip, or retention is deleting it
            continue
        except (OSError, Error) as error:
            run.problems.append(str(error))
            continue
        run.clips[path.name], events = found
        for event in events:
            run.events.setdefault(event.id, event)
            run.clip_names[event.id] = path.name


@lru_cache(maxsize=2000)  # a live run is read again at each event
def _read_clip(folder: Path, run: str, name: str, key: str) -> tuple[Item, list[Event]] | None:
    path = folder / CLIPS / name
    manifest = read_manifest(path)
    if manifest is None or manifest.name != name:  # a copy that a user made is theirs
        return None
    size = sum(member.stat().st_size for member in path.iterdir())
    return Item(
        key, folder, run, name, size, True, manifest.priority, manifest.begin, manifest.complete
    ), manifest.events


def _read_continuous(run: LocalRun) -> None:
    """metadata.yaml lists only finished files. Cyber records come from post_process, so all are finished."""
    folder = run.folder / CONTINUOUS
    paths = [folder / info.name for info in metadata.load_files(folder)]
    if not paths and folder.is_dir() and (run.folder / RECEIPT_FILE).exists():
        paths = list(record_files(folder))
    for path in paths:
        try:
            status = path.stat()
        except FileNotFoundError:
            continue
        key = item_key(path.name, run.name, status.st_size, status.st_mtime_ns)
        run.continuous.append(Item(key, run.folder, run.name, path.name, status.st_size))
