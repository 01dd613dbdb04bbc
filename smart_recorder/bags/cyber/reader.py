"""Reads one of Apollo's Cyber records."""

import mmap
import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

from smart_recorder.bags.batching import batched, merged
from smart_recorder.bags.cyber.chunks import expand
from smart_recorder.bags.cyber.scanner import Chunk, Scanner
from smart_recorder.bags.cyber.side_data import ORIGIN, side_data_of
from smart_recorder.bags.storage import Select, Storage, everything
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.model import Message
from smart_recorder.core.side_data import SideData


class CyberReader(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            scanner = Scanner(data, self._report)
            scanner.scan()
        if not scanner.channels and not scanner.header.found:
            raise InputError(f"{path} is not a readable Cyber record: it has no header and no channel")
        self._channels, self._side_data = scanner.channels, SideData(metadata=[ORIGIN])
        try:
            self._side_data = side_data_of(scanner.header)
        except DamageError as error:
            self._report("byte 0", f"the header's map or vehicle is unreadable ({error})")
        self._chunks = [(min(c.rows[1::4]), max(c.rows[1::4]), c) for c in scanner.chunks if c.rows]
        self.counts.update(dict.fromkeys(self._channels, 0))
        for start, end, chunk in self._chunks:
            self._cover(start, end)
            self.counts.update({self._channels[n]: count for n, count in Counter(chunk.rows[::4]).items()})

    def batches(self, select: Select = everything) -> Iterator[Batch]:
        return merged((start, partial(batched, self._load(c, start, end, select))) for start, end, c in self._chunks)

    def side_data(self) -> SideData:
        return self._side_data

    def index(self, select: Select = everything, *, exact: bool = True) -> Iterator[Batch]:
        for *_, chunk in self._chunks:
            yield Batch.listing([(self._channels[number], time, size) for number, time, _, size in _rows(chunk)])

    def _load(self, chunk: Chunk, start: int, end: int, select: Select) -> Iterator[Message]:
        channels = self._channels
        wanted = {number for number in set(chunk.rows[::4]) if select(channels[number], start, end)}
        rows = [row for row in (_rows(chunk) if wanted else ()) if row[0] in wanted]
        if not (rows := [row for row in rows if select(channels[row[0]], row[1], row[1])]):
            return
        with self.path.open("rb") as file:
            try:
                body = None
                if place := chunk.compressed:
                    file.seek(place.start)
                    stored = file.read(place.stop - place.start)
                    body = expand(stored, slice(0, len(stored)))[0]
                for number, time, offset, size in sorted(rows, key=itemgetter(1)):
                    data = os.pread(file.fileno(), size, offset) if body is None else body[offset : offset + size]
                    if len(data) < size:
                        raise DamageError("the file has changed since it was opened")
                    yield Message(channels[number], time, data, time)
            except DamageError as error:
                self._report(f"after time {start}", error)


def _rows(chunk: Chunk) -> Iterator[tuple[int, int, int, int]]:
    values = iter(chunk.rows)
    return zip(values, values, values, values, strict=True)
