"""A run that is still being recorded has a file that is not finished. That is no damage."""

import fcntl
from pathlib import Path

from smart_recorder.bags import metadata
from smart_recorder.bags.storage import Storage
from smart_recorder.runs.layout import CONTINUOUS

_STATE = ".state"


def is_locked(path: Path) -> bool:
    """Whether a process holds this lock. Asking writes nothing."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def is_being_recorded(run: Path) -> bool:
    """Whether a restorer is at work in the run's output folder, and has not closed the run's journal."""
    run = run.resolve()
    state = run.parent / _STATE
    if not is_locked(state / "restorer.lock"):
        return False
    try:
        return b'\n{"finished"' not in (state / run.name / "journal.jsonl").read_bytes()
    except OSError:
        return False


def open_file_of(folder: Path) -> Path | None:
    """Returns the file of a continuous bag that is being written, if there is one."""
    if folder.resolve().name != CONTINUOUS or not is_being_recorded(folder.resolve().parent):
        return None
    numbered = {int(n): p for p in folder.glob(f"{CONTINUOUS}_*") if (n := p.stem.rpartition("_")[2]).isdecimal()}
    if not numbered:
        return None
    newest = numbered[max(numbered)]
    listed = folder / metadata.FILE_NAME
    return None if listed.exists() and newest.name.encode() in listed.read_bytes() else newest


def excuse_open_end(source: Storage, open_file: Path | None) -> Storage:
    """Takes the unfinished end of that file off the source's damage."""
    if open_file:
        ends = "the file is cut off", "is empty"
        source.damage[:] = [
            line for line in source.damage if not (line.startswith(str(open_file)) and any(end in line for end in ends))
        ]
        source.note_not_kept(f"{open_file} is still being recorded, so its newest messages are not there yet")
    return source
