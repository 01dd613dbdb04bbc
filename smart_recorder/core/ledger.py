"""A few numbers for each message of a recording, kept by topic, in memory that does not grow with the recording."""

import os
import tempfile
import weakref
from collections import defaultdict
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.batch import Batch, groups

_PENDING_ROWS = 1 << 16
_BYTES_IN_MEMORY = 1 << 20


class _Spilled(NamedTuple):
    position: int
    size: int


class Ledger:
    """What is over a limit goes to a nameless temporary file, or stays in memory if that cannot be written."""

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._numbers: dict[str, int] = {}
        self._pending: list[NDArray[np.int64]] = []  # each row starts with its topic's number
        self._pieces: dict[int, list[bytes | _Spilled]] = defaultdict(list)
        self._pending_rows = self._held_bytes = self._file_size = 0
        self._file: IO[bytes] | None = None

    def add(self, batch: Batch, *columns: NDArray[Any]) -> None:
        """Each column has a number for each message."""
        numbers = [self._numbers.setdefault(channel.topic, len(self._numbers)) for channel in batch.channels]
        self._pending.append(np.column_stack((np.array(numbers, np.int64)[batch.rows["channel"]], *columns)))
        self._pending_rows += len(batch)
        if self._pending_rows >= _PENDING_ROWS or len(self._pending) >= _PENDING_ROWS // 64:
            self._sort_pending()

    def topics(self) -> list[str]:
        """Those that have messages, in order."""
        self._sort_pending()
        return sorted(topic for topic, number in self._numbers.items() if number in self._pieces)

    def columns(self, topic: str) -> NDArray[np.int64]:
        """The topic's part of each column, in the order in which it was added."""
        self._sort_pending()
        pieces = self._pieces.get(self._numbers.get(topic, -1), ())
        return np.frombuffer(b"".join(map(self._read, pieces)), np.int64).reshape(-1, self._columns).T

    def _sort_pending(self) -> None:
        if self._pending:
            rows = np.concatenate(self._pending)
            self._pending, self._pending_rows = [], 0
            for number, members in groups(rows[:, 0]):
                self._pieces[number].append(self._keep(rows.take(members, axis=0)[:, 1:].tobytes()))

    def _keep(self, data: bytes) -> bytes | _Spilled:
        if self._held_bytes >= _BYTES_IN_MEMORY:
            with suppress(OSError):
                if self._file is None:
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lives as long as the ledger
                    weakref.finalize(self, self._file.close)
                if os.pwrite(self._file.fileno(), data, self._file_size) == len(data):
                    self._file_size += len(data)
                    return _Spilled(self._file_size - len(data), len(data))
        self._held_bytes += len(data)
        return data

    def _read(self, piece: bytes | _Spilled) -> bytes:
        if isinstance(piece, bytes):
            return piece
        assert self._file
        return os.pread(self._file.fileno(), piece.size, piece.position)
