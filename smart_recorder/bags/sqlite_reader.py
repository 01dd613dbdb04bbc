"""Reads one sqlite3 storage file, and leaves it and its folder untouched."""

import os
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from smart_recorder.bags.qos import parse_qos
from smart_recorder.bags.storage import Select, Storage, everything
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.messages.definitions import with_definition

MAGIC = b"SQLite format 3\0"


class SqliteReader(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._database = path
        self._channels: dict[int, Channel] = {}
        # The rows that can be reached in a damaged file, as (time, id, topic id).
        self._salvaged: list[tuple[int, int, int]] | None = None
        logs = [log for suffix in ("-wal", "-journal") if (log := path.with_name(path.name + suffix)).exists()]
        if any(log.stat().st_size for log in logs):
            self._replay(logs)
        self._check_length()
        with closing(self._connect()) as database:
            try:
                self._read_topics(database)
            except (sqlite3.DatabaseError, ValueError, TypeError, KeyError) as error:
                raise InputError(f"{path} is not a readable rosbag2 database: {error}") from None
            try:
                self._count(database)
            except sqlite3.DatabaseError:
                self._salvage(database)

    def messages(self, select: Select = everything) -> Iterator[Message]:
        wanted = {number for number, channel in self._channels.items() if select(channel, self.start, self.end)}
        if not wanted:
            return
        with closing(self._connect()) as database:
            for time, row, number in self._rows(database):
                if number in wanted and select(self._channels[number], time, time):
                    try:
                        (data,) = database.execute("SELECT data FROM messages WHERE id = ?", (row,)).fetchone()
                    except (sqlite3.DatabaseError, TypeError) as error:
                        self._report(f"row {row}", error)
                    else:
                        yield Message(self._channels[number], time, bytes(data), time)

    def sizes(self) -> Iterator[tuple[Channel, int, int]]:
        if self._salvaged is not None:
            yield from super().sizes()
            return
        with closing(self._connect()) as database:
            for number, time, size in database.execute("SELECT topic_id, timestamp, length(data) FROM messages"):
                if number in self._channels:
                    yield self._channels[number], time, size

    def _replay(self, logs: list[Path]) -> None:
        """A crash left rows in a log. Applying it writes, so that happens to a copy."""
        self._work_on_copy(logs)
        with closing(sqlite3.connect(self._database)) as database:
            try:
                database.execute("PRAGMA journal_mode = DELETE")
            except sqlite3.DatabaseError as error:
                self._report("log", error)

    def _check_length(self) -> None:
        """sqlite would fill the rest of a cut-off page with zeros, and so alter a message."""
        size = self._database.stat().st_size
        with self._database.open("rb") as file:
            page_size, pages = struct.unpack(">16xH10xI", file.read(32).ljust(32, b"\0"))
        page_size = page_size if page_size > 1 else 65536
        if size < page_size * pages or size % page_size:
            self._report(f"byte {size} of {max(size, page_size * pages)}", "the file is cut off")
        if size % page_size:
            self._work_on_copy([])
            os.truncate(self._database, size - size % page_size)

    def _work_on_copy(self, logs: list[Path]) -> None:
        if self._database == self.path:
            self._scratch = tempfile.TemporaryDirectory(prefix="smart_recorder_")
            for file in (self.path, *logs):
                shutil.copyfile(file, Path(self._scratch.name, file.name))
            self._database = Path(self._scratch.name, self.path.name)

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(f"{self._database.resolve().as_uri()}?immutable=1", uri=True)
        database.execute("PRAGMA writable_schema = ON")  # or sqlite refuses a file that is shorter than it claims
        return database

    def _read_topics(self, database: sqlite3.Connection) -> None:
        definitions = {}
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
            query = "SELECT topic_type, encoded_message_definition, encoding FROM message_definitions"
            definitions = {name: (text, encoding) for name, text, encoding in database.execute(query) if text}
        topics = database.execute("SELECT * FROM topics")
        for values in topics.fetchall():
            row = dict(zip((column[0] for column in topics.description), values, strict=True))
            channel = Channel(
                row["name"],
                row["type"],
                *definitions.get(row["type"], ("", "")),
                type_hash=row.get("type_description_hash", ""),
                qos=parse_qos(row.get("offered_qos_profiles")),
                serialization=row["serialization_format"],
            )
            self._channels[row["id"]] = with_definition(channel)
            self.counts[self._channels[row["id"]]] += 0

    def _count(self, database: sqlite3.Connection) -> None:
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
        groups = database.execute(query).fetchall()
        database.execute("SELECT count(*) FROM (SELECT timestamp FROM messages ORDER BY timestamp)").fetchall()
        for group in groups:
            self._add(*group)

    def _add(self, number: int, count: int, start: int, end: int) -> None:
        if number in self._channels:
            self.counts[self._channels[number]] += count
            self._cover(start, end)
        else:
            self._report(f"topic id {number}", "it has messages but no entry")

    def _salvage(self, database: sqlite3.Connection) -> None:
        self._salvaged = []
        query = "SELECT timestamp, id, topic_id FROM messages WHERE id = ?"
        row = 1
        try:
            while found := database.execute(query, (row,)).fetchone():
                self._salvaged.append(found)
                self._add(found[2], 1, found[0], found[0])
                row += 1
            cause = "the file is damaged"
        except sqlite3.DatabaseError as error:
            cause = str(error)
        self._report(f"row {row}", f"{cause}; any rows from here on are lost")
        self._salvaged.sort()

    def _rows(self, database: sqlite3.Connection) -> Iterator[tuple[int, int, int]]:
        if self._salvaged is not None:
            yield from self._salvaged
            return
        row = None
        try:
            for row in database.execute("SELECT timestamp, id, topic_id FROM messages ORDER BY timestamp, id"):
                yield row
        except sqlite3.DatabaseError as error:
            self._report(f"after row {row[1] if row else 0}", error)
