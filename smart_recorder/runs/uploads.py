"""What the uploader and the restorer tell each other, through files."""

import contextlib
import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.typed_json import from_json, load_json
from smart_recorder.runs.layout import EVENTS_FILE, UPLOADED_FILE

UPLOAD_STATUS_FILE = Path(".state/upload/status.json")  # below the output folder
PULSE_FILE, PULSE_PERIOD = Path(".state/uploader.alive"), 3.0  # touched that often while the uploader runs


@dataclass(frozen=True)
class UploadStatus:
    """The backlog is what is due to be sent. Times are nanoseconds on the robot's clock."""

    backlog_clips: int = 0
    backlog_bytes: int = 0
    uploaded_clips: int = 0
    lost_clips: int = 0  # only copies that were deleted
    last_success: int | None = None
    error: str = ""


@dataclass(frozen=True)
class Uploaded:
    """A clip's folder or a file of continuous/, relative to its run, whose copy in the store has been checked."""

    path: str
    store: str
    robot: str = field(default="", compare=False)  # whose log says so; a note of events.jsonl only gives this name
    key: str = field(default="", compare=False)  # of the clip as it was sent; old notes lack it
    damaged: bool = False  # only what could be read was sent, so this is no checked copy
    doubted: bool = False  # the store was gone since, so this is none either


def read_status(root: Path) -> UploadStatus:
    try:
        return from_json(UploadStatus, files.read_object(root / UPLOAD_STATUS_FILE))
    except DamageError:
        return UploadStatus()


def read_uploaded(run: Path) -> list[Uploaded]:
    """What a damaged line named counts as not uploaded."""
    path = run / UPLOADED_FILE
    found = []
    is_readable = path.is_file() and path.stat().st_size <= files.MAX_LIST_FILE
    for line in path.read_bytes().splitlines() if is_readable else ():
        with contextlib.suppress(ValueError, RecursionError, DamageError):
            found.append(load_json(Uploaded, line))
    return found


def note_uploaded(run: Path, uploaded: Uploaded) -> None:
    """The empty line ends any half line that a crash left."""
    files.append_lines(run / UPLOADED_FILE, ["", json.dumps(asdict(uploaded))])


def forget_uploaded(run: Path, store: str, paths: Collection[str]) -> None:
    """Drops the notes of what a store lacks. The robot's name stays, in case the store was only out of place."""
    notes = read_uploaded(run)
    _rewrite(run, (replace(n, path=EVENTS_FILE) if n.store == store and n.path in paths else n for n in notes))


def doubt_uploaded(run: Path, store: str) -> None:
    """For a store that is gone. The notes stay, so that nothing is sent twice if it comes back."""
    notes = read_uploaded(run)
    if any(note.store == store and not note.doubted for note in notes):
        _rewrite(run, (replace(note, doubted=True) if note.store == store else note for note in notes))


def _rewrite(run: Path, notes: Iterable[Uploaded]) -> None:
    lines = dict.fromkeys(json.dumps(asdict(note)) + "\n" for note in notes)
    files.replace_text(run / UPLOADED_FILE, "".join(lines))
