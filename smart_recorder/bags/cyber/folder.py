"""Opens a folder of Cyber records as one recording."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from smart_recorder.bags.cyber.layout import RECORD_NAME, SECTION, is_record
from smart_recorder.bags.formats import open_storage
from smart_recorder.bags.storage import Joined, Storage, open_each


def record_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.record*") if RECORD_NAME.fullmatch(path.name) and path.is_file())


def open_records(folder: Path) -> Storage:
    paths = record_files(folder)
    parts, unreadable = open_each(paths, open_storage)
    records = Joined(folder, list(parts.values()))
    records.damage += [*unreadable, *_missing(paths), *_passed_over(folder, paths)]
    return records


def _missing(paths: list[Path]) -> Iterator[str]:
    """A series may start at any number, since Apollo deletes its oldest files."""
    names = (RECORD_NAME.fullmatch(path.name) for path in paths)
    numbered = sorted((name["stem"], int(name["number"])) for name in names if name and name["number"])
    for (stem, number), (next_stem, next_number) in itertools.pairwise(numbered):
        if stem == next_stem and next_number > number + 1:
            yield f"{paths[0].parent / stem}.record.{number + 1:05}: byte 0: this file of the series is missing"


def _passed_over(folder: Path, paths: list[Path]) -> Iterator[str]:
    for path in sorted(set(filter(Path.is_file, folder.glob("[!.]*.record*"))).difference(paths)):
        with path.open("rb") as file:
            if is_record(file.read(SECTION.size + 1)):
                yield f"{path}: it was not read, since its name does not end in .record or .record.NNNNN"
