"""A segment's file is named after its sequence number and its start time."""

import re
from pathlib import Path

_NAME = re.compile(r"(\d+)_-?\d+\.hyf")


def sequence_of(path: Path) -> int:
    return int(path.name.partition("_")[0])


def named_start(path: Path) -> int:
    return int(path.stem.partition("_")[2])


def is_numbered(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def list_segments(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*.hyf") if is_numbered(path)), key=sequence_of)
