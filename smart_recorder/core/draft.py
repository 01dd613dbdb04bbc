"""An output appears by one rename, and never in the place of another."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import InputError


def check_output(output: Path, source: Path | None) -> None:
    if output.is_symlink() or (output.exists() and (not output.is_dir() or any(output.iterdir()))):
        raise InputError(f"{output} already exists, and is never overwritten")
    if source and output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{output} is inside the source, which must stay untouched")


@contextmanager
def drafted(output: Path, source: Path | None, *, folder: bool = True) -> Iterator[Path]:
    """Gives a hidden path of the same name to fill. One that a killed process left is cleared."""
    check_output(output, source)
    output = output.resolve()
    scratch = output.with_name(f".{output.name}.partial")
    try:
        files.make_folder(scratch)
        lock = files.try_lock(scratch / ".lock")
    except OSError as error:
        raise InputError(f"cannot write to {output.parent}: {error.strerror}") from None
    if lock is None:
        raise InputError(f"another process is already writing {output}")
    draft = scratch / output.name
    with lock:
        try:
            shutil.rmtree(draft, ignore_errors=True)
            draft.unlink(missing_ok=True)
            if folder:
                draft.mkdir()
            yield draft
            files.move(draft, output)  # which fails if something has filled the output meanwhile
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
