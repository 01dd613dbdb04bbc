"""Opens a storage file by what it is, whatever it is called, and a rosbag2 folder by the files that are in it."""

import itertools
import re
from pathlib import Path
from typing import Any

from smart_recorder.bags import compressed, mcap_reader, metadata, ros1_reader, sqlite_reader
from smart_recorder.bags.plugin import DRAFT_SUFFIX
from smart_recorder.bags.plugin_reader import PluginReader
from smart_recorder.bags.storage import Joined, Storage
from smart_recorder.core.errors import DamageError, InputError

_PATTERNS = "*.mcap", "*.db3", "*.mcap.zstd", "*.db3.zstd", f"*{DRAFT_SUFFIX}/*.db3"


def open_storage(path: Path, storage: str = "", topics: list[dict[str, Any]] | None = None) -> Storage:
    """`storage` names the rosbag2 plug-in to use if the file is of no kind that we read ourselves."""
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(mcap_reader.MAGIC):
        return mcap_reader.McapReader(path)
    if start.startswith(sqlite_reader.MAGIC):
        return sqlite_reader.SqliteReader(path)
    if start.startswith(ros1_reader.MAGIC):
        return ros1_reader.Ros1Reader(path)
    if start.startswith(compressed.MAGIC):
        return compressed.CompressedFile(path, lambda expanded: open_storage(expanded, storage, topics))
    if storage not in ("", "mcap", "sqlite3"):
        return PluginReader(path, storage, topics or [])
    raise InputError(f"{path} is {'not an MCAP, sqlite3, ROS 1 or hyperframe file' if start else 'empty'}")


def storage_files(folder: Path) -> list[Path]:
    """Without the `._name` files that macOS leaves on copies."""
    return [path for pattern in _PATTERNS for path in folder.glob(pattern) if not path.name.startswith("._")]


def _natural(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def open_bare(path: Path, storage: str = "", topics: list[dict[str, Any]] | None = None) -> Storage:
    """Where no metadata says whether messages are compressed, the first one does: CDR never starts as zstd does."""
    opened = open_storage(path, storage, topics)
    first = next(opened.messages(lambda channel, *_: channel.serialization == "cdr"), None)
    return compressed.CompressedMessages(opened) if first and first.data.startswith(compressed.MAGIC) else opened


def _members(folder: Path, listed: set[Path]) -> tuple[list[Path], list[Path]]:
    """The bag's files, and those that should be there too."""

    def plain(path: Path) -> str:
        return path.name.removesuffix(".zstd")

    def series(path: Path) -> tuple[str, int, str]:
        found = re.fullmatch(r"(.*)_(\d{1,6})(\.\w+)", plain(path))
        return (found[1], int(found[2]), found[3]) if found else (plain(path), 0, "")

    # Of x.db3 and x.db3.zstd, the plain one: a recorder removes it only when the other is whole.
    found = sorted({*storage_files(folder), *filter(Path.exists, listed)}, key=_natural, reverse=True)
    present = {plain(path): path for path in found}
    missing = sorted(path for path in listed if plain(path) not in present)
    if len(missing) < len(listed):  # an unlisted file belongs only if it goes on with the numbering, as after a crash
        families = {series(path)[::2] for path in listed}
        present = {name: p for name, p in present.items() if series(p)[::2] in families or p.parent != folder}
    paths = sorted(present.values(), key=_natural)
    for before, after in itertools.pairwise(map(series, paths if not listed else [])):
        if before[::2] == after[::2] and after[1] > before[1] + 1:
            missing.append(folder / f"{before[0]}_{before[1] + 1}{before[2]}")
    return paths, missing


def open_folder(folder: Path) -> Storage:
    """The storage files are trusted. The metadata only tells which should be there, and how many messages."""
    notes = []
    try:
        info = metadata.load(folder)
        listed = {folder / Path(name).name for name in info.get("relative_file_paths") or ()}
        topics = [entry["topic_metadata"] for entry in info.get("topics_with_message_count") or ()]
        storage, expected = str(info.get("storage_identifier", "")), int(info.get("message_count", 0))
    except (DamageError, KeyError, TypeError, ValueError):
        notes.append(f"{folder / metadata.FILE_NAME}: it is not rosbag2 metadata, and was ignored")
        listed, topics, storage, expected = set(), [], "", 0
    paths, missing = _members(folder, listed)
    parts, unreadable = [], []
    for path in paths:
        try:
            parts.append(open_bare(path, storage, topics))
        except InputError as error:
            unreadable.append(str(error))
    if not parts:
        raise InputError(unreadable[0] if unreadable else f"{folder} holds no storage files")
    bag = Joined(folder, parts)
    if bag.counts.total() < expected or not listed:
        notes += [f"{path}: byte 0: this file of the bag is missing" for path in missing]
        if listed and not (missing or unreadable or bag.damage):
            notes.append(f"{folder}: the metadata counts {expected} messages, but the files hold {bag.counts.total()}")
    bag.damage += notes + unreadable
    return bag
