"""The folders of `--definitions`, which hold for every recording that is opened within a `with` block."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from smart_recorder.core.errors import InputError

Definitions = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

_FOLDERS: ContextVar[tuple[Path, ...]] = ContextVar("definition_folders", default=())


def definition_folders() -> tuple[Path, ...]:
    return _FOLDERS.get()


@contextmanager
def using_definitions(definitions: Definitions) -> Iterator[None]:
    """None leaves the folders as they are."""
    given = [definitions] if isinstance(definitions, str | os.PathLike) else definitions
    folders = _FOLDERS.get() if given is None else tuple(Path(folder).expanduser().resolve() for folder in given)
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"the definitions must be in a folder, and {folder} is not one")
    token = _FOLDERS.set(folders)
    try:
        yield
    finally:
        _FOLDERS.reset(token)
