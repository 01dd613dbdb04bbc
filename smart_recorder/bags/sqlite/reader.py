"""Reads one sqlite3 storage file, and leaves it and its folder untouched."""

import os
import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from smart_recorder.bags import metadata
from smart_recorder.bags.batching import batched
from smart_recorder.bags.qos import parse_qos
from smart_recorder.bags.selecting import During
from smart_recorder.bags.sqlite.batches import batches_in, index_of
from smart_recorder.bags.sqlite.pages import Pages, Row, page_layout
from smart_recorder.bags.storage import Select, Storage, everything
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.side_data import SideData
from smart_recorder.core.units import FOREVER

MAGIC = b"SQLite format 3\0"


def is_database(start: bytes) -> bool:
    return start.startswith(MAGIC)


class SqliteReader(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._database = path
        self._channels: dict[int, Channel] = {}
        self._salvaged: list[Row] | None = None  # the rows that were found in a damaged file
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
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                self._salvage(error)

    def _row_by_row(self, select: Select) -> Iterator[Message]:
        wanted = {number for number, channel in self._channels.items() if select(channel, self.start, self.end)}
        if not wanted:
            return
        if self._salvaged is not None:
            yield from self._salvaged_messages(self._salvaged, select)
            return
        query = "SELECT data FROM messages WHERE id = ? AND timestamp = ? AND typeof(data) IN ('blob', 'text')"
        with closing(self._connect()) as database:
            database.text_factory = bytes
            for time, row, number in self._rows(database):
                if number in wanted and select(self._channels[number], time, time):
                    try:
                        (data,) = database.execute(query, (row, time)).fetchone()
                    except (sqlite3.DatabaseError, TypeError):
                        self._report(f"row {row}", "its message is unreadable")
                    else:
                        yield Message(self._channels[number], time, data, time)

    def batches(self, select: Select = everything) -> Iterator[Batch]:
        given = 0
        wanted = {n: channel for n, channel in self._channels.items() if select(channel, self.start, self.end)}
        if wanted and self._salvaged is None and (span := self._one_span(select, wanted.values())):
            with closing(self._connect()) as database, suppress(sqlite3.DatabaseError, TypeError):
                for batch in batches_in(database, wanted, *span):
                    given += len(batch)
                    yield batch
                return
        yield from batched(islice(self._row_by_row(select), given, None))  # which reports damage, and reads past it

    def _one_span(self, select: Select, channels: Iterable[Channel]) -> tuple[int, int] | None:
        """The time in which all these channels are wanted, if there is one. Otherwise some rows are best not read."""
        if not isinstance(select, During):
            return self.span if select is everything else None
        first, *others = {span for channel in channels for span in select.spans(channel)}
        return None if others else (max(first[0], self.start), min(first[1], self.end))

    def index(self, select: Select = everything, *, exact: bool = True) -> Iterator[Batch]:
        if self._salvaged is not None:
            yield from self.batches(select)
            return
        with closing(self._connect()) as database:
            try:
                yield from index_of(database, self._channels)
            except sqlite3.DatabaseError as error:
                self._report("sizes", error)

    def side_data(self) -> SideData:
        """Since Iron, the file has a copy of the bag's metadata."""
        with closing(self._connect()) as database, suppress(sqlite3.DatabaseError, UnicodeDecodeError):
            for (text,) in database.execute("SELECT metadata FROM metadata ORDER BY id DESC LIMIT 1"):
                return metadata.parse_side_data(str(text))
        return SideData()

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
            page_size, pages = page_layout(file.read(32))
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
            try:
                definitions = {name: (text, encoding) for name, text, encoding in database.execute(query) if text}
            except sqlite3.DatabaseError as error:
                self._report("message definitions", error)
        topics = database.execute("SELECT * FROM topics")
        for values in topics.fetchall():
            row = dict(zip((column[0] for column in topics.description), values, strict=True))
            # The .srv or .action file stands under its own name, for each type that is made from it.
            source_file = re.sub(r"(/(?:srv|action)/[^\W_]+)_\w+$", r"\1", str(row["type"]))
            channel = Channel(
                row["name"],
                row["type"],
                *definitions.get(row["type"]) or definitions.get(source_file, ("", "")),
                type_hash=row.get("type_description_hash", ""),
                qos=parse_qos(row.get("offered_qos_profiles")),
                serialization=row["serialization_format"],
            )
            self._channels[row["id"]] = channel
            self.counts[self._channels[row["id"]]] += 0

    def _count(self, database: sqlite3.Connection) -> None:
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
        groups = database.execute(query).fetchall()
        database.execute("SELECT sum(length(data)) FROM messages").fetchall()  # so that a bad row shows now
        (indexed,) = database.execute(
            "SELECT count(*) FROM (SELECT id FROM messages ORDER BY timestamp LIMIT -1)"
        ).fetchone()
        if indexed != sum(group[1] for group in groups) or not all(isinstance(n, int) for g in groups for n in g):
            raise sqlite3.DatabaseError("the messages and their index disagree")
        for group in groups:
            self._add(*group)

    def _add(self, number: int, count: int, start: int, end: int) -> None:
        if number in self._channels:
            self.counts[self._channels[number]] += count
            self._cover(start, end)
        else:
            self._report(f"topic id {number}", "it has messages but no entry")

    def _salvage(self, cause: Exception) -> None:
        with Pages(self._database) as pages:
            rows = {row.id: row for row in pages.rows()}
        self._report("messages", f"{cause}; {len(rows)} rows were found page by page, and any others are lost")
        self._salvaged = sorted(row for row in rows.values() if row.topic in self._channels)
        for number, count in Counter(row.topic for row in rows.values()).items():
            self._add(number, count, FOREVER, -FOREVER)
        if self._salvaged:
            self._cover(self._salvaged[0].time, self._salvaged[-1].time)

    def _salvaged_messages(self, rows: list[Row], select: Select) -> Iterator[Message]:
        with Pages(self._database) as pages:
            for row in rows:
                if select(channel := self._channels[row.topic], row.time, row.time):
                    try:
                        yield Message(channel, row.time, pages.data(row), row.time)
                    except ValueError as error:
                        self._report(f"row {row.id}", error)

    def _rows(self, database: sqlite3.Connection) -> Iterator[tuple[int, int, int]]:
        row = None
        try:
            for row in database.execute("SELECT timestamp, id, topic_id FROM messages ORDER BY timestamp, id"):
                if isinstance(row[0], int):
                    yield row
                else:
                    self._report(f"row {row[1]}", "its time is unreadable")
        except sqlite3.DatabaseError as error:
            self._report(f"after row {row[1] if row else 0}", error)
