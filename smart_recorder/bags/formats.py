"""The table of file formats. A file is opened by what it is, whatever it is called."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from smart_recorder.bags import compressed, lookalikes
from smart_recorder.bags.cyber.layout import RECORD_NAME, is_record
from smart_recorder.bags.cyber.reader import CyberReader
from smart_recorder.bags.mcap.reader import McapReader
from smart_recorder.bags.mcap.records import MAGIC
from smart_recorder.bags.plugin.reader import PluginReader
from smart_recorder.bags.sqlite.reader import SqliteReader, is_database
from smart_recorder.bags.storage import Storage
from smart_recorder.core.errors import InputError


class FileFormat(NamedTuple):
    name: str
    matches: Callable[[bytes], bool]  # given the start of a file
    open: Callable[[Path], Storage]


def _magic(magic: bytes) -> Callable[[bytes], bool]:
    return lambda start: start.startswith(magic)


def _open_ros1(path: Path) -> Storage:
    from smart_recorder.bags.ros1.reader import Ros1Reader  # late, since it needs rosbags

    return Ros1Reader(path)


FORMATS = (
    FileFormat("MCAP", _magic(MAGIC), McapReader),
    FileFormat("sqlite3", is_database, SqliteReader),
    FileFormat("ROS 1", _magic(b"#ROSBAG V"), _open_ros1),
    FileFormat("Cyber record", is_record, CyberReader),
)


def open_storage(path: Path, storage: str = "", topics: list[dict[str, Any]] | None = None) -> Storage:
    """`storage` names the rosbag2 plug-in to use if the file is of no kind that we read ourselves."""
    with path.open("rb") as file:
        start = file.read(lookalikes.SAMPLE_SIZE)
    for file_format in FORMATS:
        if file_format.matches(start):
            return file_format.open(path)
    if start.startswith(compressed.MAGIC):
        return compressed.CompressedFile(path, lambda expanded: open_storage(expanded, storage, topics))
    if storage not in ("", "mcap", "sqlite3"):
        return PluginReader(path, storage, topics or [])
    if not start:
        raise InputError(f"{path} is empty")
    kind = lookalikes.looks_like(start)
    if kind in ("", lookalikes.ZEROS) and RECORD_NAME.fullmatch(path.name):  # its header is damaged
        return CyberReader(path)
    names = ", ".join(file_format.name for file_format in FORMATS)
    raise InputError(f"{path} is not an {names} or hyperframe file: it looks like {kind or 'unknown binary data'}")
