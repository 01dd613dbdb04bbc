"""The table of file formats. A file is opened by what it is, whatever it is called."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from smart_recorder.bags import compressed, mcap_reader, sqlite_reader
from smart_recorder.bags.plugin_reader import PluginReader
from smart_recorder.bags.storage import Storage
from smart_recorder.core.errors import InputError


class FileFormat(NamedTuple):
    name: str
    magic: bytes
    open: Callable[[Path], Storage]


def _open_ros1(path: Path) -> Storage:
    from smart_recorder.bags.ros1_reader import Ros1Reader  # late, since it needs rosbags

    return Ros1Reader(path)


FORMATS = (
    FileFormat("MCAP", mcap_reader.MAGIC, mcap_reader.McapReader),
    FileFormat("sqlite3", sqlite_reader.MAGIC, sqlite_reader.SqliteReader),
    FileFormat("ROS 1", b"#ROSBAG V", _open_ros1),
)


def open_storage(path: Path, storage: str = "", topics: list[dict[str, Any]] | None = None) -> Storage:
    """`storage` names the rosbag2 plug-in to use if the file is of no kind that we read ourselves."""
    with path.open("rb") as file:
        start = file.read(16)
    for file_format in FORMATS:
        if start.startswith(file_format.magic):
            return file_format.open(path)
    if start.startswith(compressed.MAGIC):
        return compressed.CompressedFile(path, lambda expanded: open_storage(expanded, storage, topics))
    if storage not in ("", "mcap", "sqlite3"):
        return PluginReader(path, storage, topics or [])
    names = ", ".join(file_format.name for file_format in FORMATS)
    raise InputError(f"{path} is {f'not an {names} or hyperframe file' if start else 'empty'}")
