"""An output appears only once it is whole, and never in the place of something else."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import InputError

_INNER_SCRATCH = ".smart_recorder.partial"
_NO_CONTENT = {_INNER_SCRATCH, "lost+found"}  # a new disk has the second
_MOVING = "moving.json"  # in the scratch folder, while a draft's entries are moved out of it


def half_moved(output: Path) -> set[str]:
    """Names what has arrived in a folder if its writer was killed before the rest, or is still moving that."""
    moving = files.read_object(output / _INNER_SCRATCH / _MOVING)
    arrived = {name for name, origin in moving.items() if not os.path.lexists(output / _INNER_SCRATCH / str(origin))}
    return arrived if len(arrived) < len(moving) else set()


def check_output(output: Path, source: Path | None, *, folder: bool = True) -> None:
    """Refuses an output that exists, unless a folder is to be written and it is an empty one."""
    if output.is_dir() and not folder:
        raise InputError(f"{output} is a folder, but the output is one file; give the file's name")
    is_empty = output.is_dir() and {entry.name for entry in output.iterdir()} <= _NO_CONTENT | half_moved(output)
    if os.path.lexists(output) and not is_empty:
        raise InputError(f"{output} already exists, and is never overwritten")
    if source and output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{output} is inside the source, which must stay untouched")


@contextmanager
def drafted(output: Path, source: Path | None, *, folder: bool = True) -> Iterator[Path]:
    """Gives a hidden path to fill, on the output's own disk. One that a killed process left is cleared."""
    check_output(output, source, folder=folder)
    output = output.resolve()
    scratch = output / _INNER_SCRATCH if output.is_dir() else output.with_name(f".{output.name}.partial")
    try:
        files.make_folder(scratch)
        lock = files.try_lock(scratch / ".lock")
    except OSError as error:
        raise InputError(f"cannot write to {scratch.parent}: {error.strerror}") from None
    if lock is None:
        raise InputError(f"another process is already writing {output}")
    draft = scratch / "draft" / _portable(output.name)
    with lock, files.writing_to(output):
        _clear_half_moved(output)
        try:
            shutil.rmtree(draft.parent, ignore_errors=True)
            (draft if folder else draft.parent).mkdir(parents=True)
            yield draft
            check_output(output, source, folder=folder)  # something may have filled it meanwhile
            if output.is_dir():
                _move_into(draft, output)
            else:
                files.move(draft, output)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _clear_half_moved(output: Path) -> None:
    if arrived := half_moved(output):
        for entry in (entry for entry in output.iterdir() if entry.name in arrived):
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
    if output.is_dir():
        (output / _INNER_SCRATCH / _MOVING).unlink(missing_ok=True)


def _portable(name: str) -> str:
    """A bag names its files after its folder, and lists them in UTF-8, so their names must be UTF-8 on disk."""
    if name.encode(errors="replace") == os.fsencode(name):
        return name
    return "".join(character if character.isascii() else "_" for character in name)


def _move_into(draft: Path, output: Path) -> None:
    """Moves all entries or none. The files that describe the rest, and so mark it as finished, go last."""
    names = [entry.name for entry in sorted(draft.iterdir(), key=lambda entry: entry.suffix in (".json", ".yaml"))]
    scratch = output / _INNER_SCRATCH
    origins = {name: str((draft / name).relative_to(scratch)) for name in names}
    files.replace_text(scratch / _MOVING, json.dumps(origins))
    try:
        for name in names:
            (draft / name).rename(output / name)
    except BaseException:
        for name in names:
            if not (draft / name).exists():
                (output / name).rename(draft / name)
        raise
    files.sync(output)
