"""A segment's file is named after its sequence number and its start time."""

import os
import re
from functools import lru_cache
from pathlib import Path

_NAME = re.compile(r"(\d+)_-?\d+\.hyf")


def sequence_of(path: Path) -> int:
    return int(path.name.partition("_")[0])


def named_start(path: Path) -> int:
    return int(path.stem.partition("_")[2])


def is_numbered(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def list_segments(folder: Path) -> list[Path]:
    try:
        names = os.listdir(folder)  # noqa: PTH208 - making each Path costs more than the system call
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return list(_segment_paths(folder, tuple(names)))


@lru_cache(maxsize=4)  # the restorer lists the spool at every step
def _segment_paths(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return sorted((folder / name for name in names if _NAME.fullmatch(name)), key=sequence_of)
