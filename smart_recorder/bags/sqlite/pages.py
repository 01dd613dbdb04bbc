"""Finds the rows of a damaged rosbag2 database page by page, as https://sqlite.org/fileformat2.html lays them out.

sqlite itself reaches a row only through the pages above it, so one bad page can hide any number of sound ones.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TABLE_LEAF = 13
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}  # by serial type; 8 and 9 are the numbers 0 and 1
_FIRST_BLOB = 12


class Row(NamedTuple):
    """`local` bytes of the message lie at `position`, and the rest in a chain of pages that starts with `overflow`."""

    time: int
    id: int
    topic: int
    size: int
    position: int
    local: int
    overflow: int


def page_layout(header: bytes) -> tuple[int, int]:
    """The size and the number of the pages, from a database's first 32 bytes."""
    size, count = struct.unpack(">16xH10xI", header[:32].ljust(32, b"\0"))
    return size if size > 1 else 65536, count


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for end in range(position, position + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[position + 8], position + 9


class Pages:
    """Use it in a `with` statement."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        header = self._file.read(36).ljust(36, b"\0")
        self._size = max(512, page_layout(header)[0])
        self._usable = self._size - header[20]
        self._count = path.stat().st_size // self._size
        self._first_free = int.from_bytes(header[32:], "big")
        self._owners: dict[int, int] = {}  # the row of each overflow page that was read

    def __enter__(self) -> "Pages":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def rows(self) -> Iterator[Row]:
        """Those shaped like a message: no stored id, two integers and a blob."""
        free = self._free_pages()
        for number in range(2, self._count + 1):
            page = self._page(number)
            if page[0] != _TABLE_LEAF or number in free:
                continue
            cells = min(int.from_bytes(page[3:5], "big"), (self._size - 8) // 2)
            for offset in struct.unpack_from(f">{cells}H", page, 8):
                with suppress(IndexError, KeyError, ValueError):
                    yield self._row(page, (number - 1) * self._size, offset)

    def data(self, row: Row) -> bytes:
        """Raises ValueError if its chain of pages is broken."""
        parts = [os.pread(self._file.fileno(), row.local, row.position)]
        left, number = row.size - row.local, row.overflow
        while left:
            if not 1 < number <= self._count or self._owners.setdefault(number, row.id) != row.id:
                raise ValueError("a page of its message is lost")
            page = self._page(number)
            parts.append(page[4 : min(self._usable, 4 + left)])
            left, number = left - len(parts[-1]), int.from_bytes(page[:4], "big")
        if number:
            raise ValueError("a page of its message is damaged")
        return b"".join(parts)

    def _page(self, number: int) -> bytes:
        return os.pread(self._file.fileno(), self._size, (number - 1) * self._size)

    def _free_pages(self) -> set[int]:
        """They may still hold rows that were deleted."""
        free: set[int] = set()
        trunk = self._first_free
        while 1 < trunk <= self._count and trunk not in free:
            free.add(trunk)
            page = self._page(trunk)
            trunk, count = struct.unpack_from(">II", page)
            free.update(struct.unpack_from(f">{min(count, self._size // 4 - 2)}I", page, 8))
        return free

    def _row(self, page: bytes, page_position: int, offset: int) -> Row:
        total, position = _varint(page, offset)
        row_id, start = _varint(page, position)
        header_size, position = _varint(page, start)
        kinds = []
        for _ in range(4):
            kind, position = _varint(page, position)
            kinds.append(kind)
        if kinds[0] or position != start + header_size or kinds[3] < _FIRST_BLOB or kinds[3] % 2:
            raise ValueError("not a message")
        numbers = []
        for kind in kinds[1:3]:
            end = position + _INTEGER_SIZES[kind]
            numbers.append(int.from_bytes(page[position:end], "big", signed=True) if end > position else kind - 8)
            position = end
        size, local = (kinds[3] - _FIRST_BLOB) // 2, total
        if total > (most := self._usable - 35):
            least = (self._usable - 12) * 32 // 255 - 23
            local = least + (total - least) % (self._usable - 4)
            local = local if local <= most else least
        end = start + local
        if position + size != start + total or not position <= end <= self._usable or size > self._count * self._size:
            raise ValueError("its sizes disagree")
        overflow = int.from_bytes(page[end : end + 4], "big") if local < total else 0
        return Row(numbers[1], row_id, numbers[0], size, page_position + position, end - position, overflow)
