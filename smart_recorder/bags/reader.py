"""Opens a storage file by what it is, whatever it is called."""

from pathlib import Path

from smart_recorder.bags import mcap_reader, sqlite_reader
from smart_recorder.bags.storage import Storage
from smart_recorder.words import InputError


def open_storage(path: Path) -> Storage:
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(mcap_reader.MAGIC):
        return mcap_reader.McapReader(path)
    if start.startswith(sqlite_reader.MAGIC):
        return sqlite_reader.SqliteReader(path)
    raise InputError(f"{path} is not an MCAP or sqlite3 file")
