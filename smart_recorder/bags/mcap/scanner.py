"""Goes from record to record in an MCAP file, and finds its place again after damage.

MCAP has no sync marks. A record is trusted if a plausible one follows it, and the search after damage looks for a chunk
whose two lengths agree, or for a chain of records. No byte is searched more than twice.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from mcap.opcode import Opcode

from smart_recorder.bags.mcap.records import CHUNK_HEAD_SIZE, MAGIC, MESSAGE, RECORD, chunk_head

GAP = 0  # in place of an opcode, for bytes that hold no record

_CHUNK = rb"\x06(?=.{4}\0{4}.{28}(?:\0{4}|\x04\0{3}zstd|\x03\0{3}lz4))"
_NESTED_FILE = re.escape(MAGIC) + rb"\x01"
_CHUNKS = re.compile(_CHUNK, re.DOTALL)
_IN_CHUNKED = re.compile(_CHUNK + rb"|[\x09\x0c\x0f](?=.{4}\0{4})|" + _NESTED_FILE, re.DOTALL)
_IN_UNCHUNKED = re.compile(rb"[\x03-\x06\x09\x0c\x0f](?=.{4}\0{4})|" + _NESTED_FILE, re.DOTALL)
_END_MAGIC = re.compile(rb"\x02\x14\0{7}.{20}" + re.escape(MAGIC), re.DOTALL)
_SMALLEST: dict[int, int] = {
    Opcode.SCHEMA: 14,
    Opcode.CHANNEL: 16,
    Opcode.MESSAGE: MESSAGE.size,
    Opcode.ATTACHMENT: 36,
    Opcode.METADATA: 8,
    Opcode.DATA_END: 4,
}
_CHAIN = 4  # records that must follow each other before one without a checksum is trusted
_MAX_EXTENSION = 256  # for fields that a later version adds to a chunk
_MAX_SEARCH_READ = 1 << 20
_LONGEST_RECORD = 1 << 40


class Place(NamedTuple):
    """`ends_in_doubt` says that damage follows at once, and so may have begun inside the record."""

    opcode: int
    position: int
    end: int
    ends_in_doubt: bool = False


class Scanner:
    def __init__(self, descriptor: int, start: int, end: int) -> None:
        self._descriptor, self._start, self._end = descriptor, start, end
        self._is_chunked: bool | None = None
        self._may_nest = True

    def places(self) -> Iterator[Place]:
        """Up to and including the footer."""
        position = self._start
        place = self._place(position)
        while position < self._end:
            if place and place.opcode == Opcode.FOOTER:
                yield place
                return
            following = self._place(place.end) if place else None
            if place and (following or self._is_cut_off(place.end)):
                if place.opcode in (Opcode.CHUNK, Opcode.MESSAGE) and self._is_chunked is not False:
                    self._is_chunked = place.opcode == Opcode.CHUNK
                yield place
                position, place = place.end, following
                continue
            found = self._next_record(position + 1)
            if place and place.end <= found:
                yield place._replace(ends_in_doubt=True)
                position = place.end
            if position < found:
                yield Place(GAP, position, found)
            position, place = found, self._place(found)

    def _read(self, position: int, size: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(size, self._end - position)), position)

    def _place(self, position: int) -> Place | None:
        """None if no record can start there."""
        head = self._read(position, CHUNK_HEAD_SIZE)
        opcode, size = RECORD.unpack_from(head) if len(head) >= RECORD.size else (0, 0)
        end = position + RECORD.size + size
        if not opcode or end > self._end or size < _SMALLEST.get(opcode, 0):
            return None
        if opcode == Opcode.FOOTER and self._read(end, len(MAGIC)) != MAGIC[: self._end - end]:
            return None
        if opcode == Opcode.CHUNK or opcode > Opcode.DATA_END:  # an unknown type may be a chunk's, damaged
            try:
                chunk = chunk_head(head)
                is_chunk = 0 <= end - (position + chunk.offset + chunk.stored_size) <= _MAX_EXTENSION
            except struct.error:
                is_chunk = False
            if is_chunk != (opcode == Opcode.CHUNK):
                return None
        return Place(opcode, position, end)

    def _is_cut_off(self, position: int) -> bool:
        """Whether the bytes end there, or within a record that starts there."""
        head = self._read(position, RECORD.size)
        if len(head) < RECORD.size:
            return True
        opcode, size = RECORD.unpack(head)
        return bool(0 < opcode <= Opcode.DATA_END and self._end - position - RECORD.size < size < _LONGEST_RECORD)

    def _next_record(self, position: int) -> int:
        """In a file with chunks, what looks like a message is the inside of a damaged chunk, and is passed over."""
        if self._is_chunked is None:
            self._is_chunked = any(map(self._place, self._search(_CHUNKS, position)))
        nested_end = 0
        for found in self._search(_IN_CHUNKED if self._is_chunked else _IN_UNCHUNKED, position):
            if found < nested_end:
                continue
            if self._read(found, len(MAGIC)) == MAGIC:
                nested_end = self._end_of_nested_file(found)
            elif self._starts_chain(found):
                return found
        return self._end

    def _end_of_nested_file(self, position: int) -> int:
        """An attachment or a message can hold an MCAP file, whose records are not this file's."""
        end = next(self._search(_END_MAGIC, position), self._end) if self._may_nest else self._end
        self._may_nest = end + RECORD.size + 20 + len(MAGIC) < self._end
        return end if self._may_nest else position

    def _starts_chain(self, position: int) -> bool:
        for count in range(_CHAIN):
            if (place := self._place(position)) is None:
                return position == self._end or (count > 1 and self._is_cut_off(position))
            if place.opcode in (Opcode.CHUNK, Opcode.FOOTER):
                return True
            if place.opcode > Opcode.DATA_END:
                return False
            position = place.end
        return True

    def _search(self, pattern: re.Pattern[bytes], position: int) -> Iterator[int]:
        size = 1024  # it grows, so that a search costs no more than the distance that it covers
        while position < self._end:
            for found in pattern.finditer(self._read(position, size + CHUNK_HEAD_SIZE)):
                if found.start() < size:
                    yield position + found.start()
            position, size = position + size, min(2 * size, _MAX_SEARCH_READ)
