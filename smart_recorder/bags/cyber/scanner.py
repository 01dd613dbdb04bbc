"""Walks a Cyber record once, and finds its channels and the place of each message, also after damage.

The format has no checksums, and its index does not say which channels a chunk holds. So the sections themselves are
trusted, and the index serves only as a second copy of the channels.
"""

import mmap
import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from smart_recorder.bags.cyber.chunks import MAX_NAME, Entry, entry_at, expand, is_stream
from smart_recorder.bags.cyber.descriptors import MAX_TREE_SIZE, definition_of
from smart_recorder.bags.cyber.layout import (
    COMPRESS_LZ4,
    FIRST_SECTION,
    INDEX_CACHES,
    SECTION,
    Buffer,
    Fields,
    Header,
    Section,
    is_record,
    read_fields,
)
from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Channel
from smart_recorder.core.units import FOREVER, SECOND

MAX_CHANNELS = 10_000

# Where reading might go on: the head of a section, or a message with its channel's name.
_MESSAGE = rb"\x0a[\x80-\xff]{0,4}[\x01-\x7f]\x0a[\x80-\xff]?[\x01-\x7f][!-~]"
_CANDIDATE = re.compile(rb"[\x01-\x04]\0\0\0.{8}\0\0\0\0[^\0]|" + _MESSAGE, re.DOTALL)
_TIME_SLACK = 600 * SECOND  # some writers give a chunk the times of its first and last message, which may be unsorted
_MAPPED_BYTES = 32 << 20


@dataclass
class Chunk:
    """`rows` has each message's channel number, time, offset and size. Offsets are in the file, or in the expanded
    body if `compressed` gives its place.
    """

    compressed: slice | None = None
    rows: "array[int]" = field(default_factory=lambda: array("q"))


class _Promise(NamedTuple):
    """What a chunk's header says of the body after it."""

    begin: int = 0
    end: int = FOREVER
    messages: int | None = None


class Scanner:
    def __init__(self, data: mmap.mmap, report: Callable[[str, object], None]) -> None:
        self.channels: list[Channel] = []
        self.chunks: list[Chunk] = []
        self.header = Fields(b"")
        self._data, self._on_damage = data, report
        self._numbers: dict[bytes, int] = {}
        self._descriptor_faults: dict[int, tuple[int, str]] = {}
        self._promise = _Promise()
        self._has_index = self._is_damaged = False
        self._released = 0

    def scan(self) -> None:
        index_position, expected = self._read_header()
        with suppress(DamageError):  # the walk reports it
            if index_position and (head := self._head(index_position)) and head[0] == Section.INDEX:
                self._read_index(head[1])
        position, size = FIRST_SECTION, len(self._data)
        while position < size:
            position = self._step(position)
            self._release(position)
        found = sum(len(chunk.rows) // 4 for chunk in self.chunks)
        if not self._is_damaged and not self._has_index:
            self._report(size, "the file is cut off: it has no index, as after a crash")
        elif not self._is_damaged and expected not in (None, found):
            self._report(0, f"the header counts {expected} messages, but the file holds {found}")
        for position, fault in self._descriptor_faults.values():
            self._report(position, fault)

    def _report(self, position: int, cause: object) -> None:
        self._is_damaged = True
        self._on_damage(f"byte {position}", cause)

    def _release(self, position: int) -> None:
        """Pages that were looked at would otherwise count as our memory until the whole file is done."""
        if position - self._released > _MAPPED_BYTES:
            self._data.madvise(mmap.MADV_DONTNEED)
            self._released = position

    def _read_header(self) -> tuple[int, int | None]:
        """The position of the index, and the number of messages if the file was closed."""
        try:
            if not is_record(self._data[: SECTION.size + 1]):
                raise DamageError("it is not a header")
            end = SECTION.size + SECTION.unpack_from(self._data)[1]
            header = Fields(self._data[SECTION.size : end])
            count = header.number(Header.MESSAGE_NUMBER) if header.number(Header.IS_COMPLETE) else None
            index_position = header.number(Header.INDEX_POSITION)
        except DamageError as error:
            self._report(0, f"the header is unreadable ({error})")
            return 0, None
        self.header = header
        return index_position, count

    def _head(self, position: int) -> tuple[Section, slice] | None:
        """A section's type and the place of its content, which may reach past the end of the file."""
        start = position + SECTION.size
        if start > len(self._data):
            return None
        kind, size = SECTION.unpack_from(self._data, position)
        return (Section(kind), slice(start, start + size)) if 0 < kind <= Section.CHANNEL and size < 1 << 40 else None

    def _step(self, position: int) -> int:
        """Reads one section, or else what can be saved up to the next, and returns where that one starts."""
        if head := self._head(position):
            kind, place = head
            if kind == Section.CHUNK_BODY:
                return self._read_body(place)
            with suppress(DamageError):
                self._read_section(kind, place)
                return int(place.stop)
        before, after = self._data[position - 4 : position], self._data[position : position + 4]
        if before == after:  # one filler on both sides, so the damage began in the message before
            self._drop_message_before(position)
        return self._recover(position)

    def _read_section(self, kind: Section, place: slice) -> None:
        if place.stop > len(self._data):
            raise DamageError("it is cut off")
        if kind == Section.INDEX:
            self._read_index(place)
            return
        content = Fields(self._data, place)
        if kind == Section.CHANNEL:
            self._define(content, 1, place.start - SECTION.size)
        else:
            begin, end, count = map(content.number, (1, 2, 3))
            self._promise = _Promise(begin, end, count) if 0 < end >= begin else _Promise(messages=count or None)

    def _read_index(self, place: slice) -> None:
        if place.stop > len(self._data):
            raise DamageError("it is cut off")
        for number, value in read_fields(self._data, place.start, place.stop):
            if number != 1 or not isinstance(value, slice):
                raise DamageError("it is not an index")
            entry = Fields(self._data, value)
            if INDEX_CACHES[Section.CHANNEL] in entry.found:
                self._define(Fields(self._data, entry.place(INDEX_CACHES[Section.CHANNEL])), 2, value.start)
        self._has_index = True

    def _define(self, content: Fields, first: int, position: int) -> None:
        """From three fields in a row: the name, the type and the descriptor."""
        places = [content.place(first + n) for n in range(3)]
        name_size, type_size, tree_size = (place.stop - place.start for place in places)
        if not 0 < name_size <= MAX_NAME or type_size > MAX_NAME:
            raise DamageError("it is not a channel")
        name, type_name, definition, fault = content.text(first), content.text(first + 1), "", ""
        try:
            if tree_size > MAX_TREE_SIZE:
                raise DamageError(f"it has {tree_size} bytes, and the limit is {MAX_TREE_SIZE}")
            definition = definition_of(content.content(first + 2))
        except DamageError as error:
            fault = f"the descriptor of {name} is refused: {error}"
        channel = Channel(name, type_name, definition, "protobuf" if definition else "", serialization="protobuf")
        number = self._add_channel(name.encode(), channel)
        known = self.channels[number]
        if known.type and known.definition and channel != known and (definition or fault):
            self._report(position, f"the two copies of the description of {name} differ")
        elif not known.definition and (definition or not known.type):
            self.channels[number] = channel
        if fault and not known.definition:
            self._descriptor_faults[number] = position, fault

    def _add_channel(self, name: bytes, channel: Channel) -> int:
        if name not in self._numbers:
            if len(self.channels) >= MAX_CHANNELS:
                raise DamageError(f"there are more channels than the limit of {MAX_CHANNELS}")
            self._numbers[name] = len(self.channels)
            self.channels.append(channel)
        return self._numbers[name]

    def _read_body(self, place: slice) -> int:
        data, start, end = self._data, place.start, min(place.stop, len(self._data))
        promise, first_chunk = self._promise, len(self.chunks)
        is_lz4 = self.header.found.get(Header.COMPRESS) == COMPRESS_LZ4
        if is_stream(data[start : start + 4]) or (is_lz4 and start < end and not entry_at(data, start, end)):
            try:
                self._read_compressed(slice(start, end))
            except DamageError as error:
                self._report(start - SECTION.size, error)
                return self._recover(start, is_reported=True)
            if place.stop > end or (end < len(data) and not self._head(end)):  # its size may be what is wrong
                return self._recover(start)
        elif (reached := self._read_messages(data, start, end, Chunk())) < place.stop:
            if data[reached : reached + 1] not in (b"", b"\x0a") and not self._head(reached):
                self._drop_message_before(reached)
            return self._recover(reached)
        found = sum(len(chunk.rows) // 4 for chunk in self.chunks[first_chunk:])
        if promise.messages not in (None, found):
            self._report(
                start - SECTION.size, f"a chunk should hold {promise.messages} messages, but {found} were read"
            )
        self._promise = _Promise()
        return end

    def _read_compressed(self, place: slice) -> None:
        body, is_whole = expand(self._data, place)
        if self._read_messages(body, 0, len(body), Chunk(place)) < len(body) or not is_whole:
            raise DamageError("a compressed chunk is cut off or malformed")

    def _read_messages(self, data: Buffer, position: int, end: int, chunk: Chunk) -> int:
        """Takes messages for as long as they are sound, and returns where they end."""
        earliest, latest = self._promise.begin - _TIME_SLACK, self._promise.end + _TIME_SLACK
        self.chunks.append(chunk)
        while entry := entry_at(data, position, end):
            place = chunk.compressed.start if chunk.compressed else position
            number = self._numbers.get(entry.name)
            if number is None and (number := self._undefined_channel(entry, place)) is None:
                break
            if not earliest <= entry.time <= latest:
                break
            chunk.rows.extend((number, entry.time, entry.offset, entry.size))
            position = entry.end
            self._release(place)
        return position

    def _undefined_channel(self, entry: Entry, position: int) -> int | None:
        """Its messages are kept without a type. But the index lists every channel, so there the name is damaged."""
        name = entry.name.decode(errors="replace")
        if self._has_index or not name.isascii() or not name.isprintable() or len(self.channels) >= MAX_CHANNELS:
            return None
        self._report(position, f"the channel {name} has no description")
        return self._add_channel(entry.name, Channel(name, "", serialization="protobuf"))

    def _drop_message_before(self, position: int) -> None:
        """Damage that covers the first byte of what follows a message may have begun inside that message."""
        if self.chunks and not self.chunks[-1].compressed and sum((rows := self.chunks[-1].rows)[-2:]) == position:
            del rows[-4:]

    def _recover(self, damaged: int, *, is_reported: bool = False) -> int:
        """Goes on at the next section, and takes the whole messages that lie before it."""
        data, size, position = self._data, len(self._data), damaged
        resumed = None
        while (found := _CANDIDATE.search(data, position)) and not self._starts_section(found.start(), damaged):
            position = found.start()
            entry = entry_at(data, position, size)
            if entry and entry.name in self._numbers:
                if not self._promise.begin - _TIME_SLACK <= entry.time <= self._promise.end + _TIME_SLACK:
                    position = entry.end
                    continue
                resumed = resumed or position
                position = self._read_messages(data, position, size, Chunk())
                if position < size and data[position] != 0x0A and not self._head(position):
                    self._drop_message_before(position)
            else:
                position += 1
            self._release(position)
        following = found.start() if found else size
        if not is_reported and (resumed or found):
            self._report(damaged, f"the bytes up to byte {resumed or following} are damaged, and were skipped")
        elif not is_reported:
            self._report(damaged, "the file is cut off, or damaged from here to its end")
        self._promise = _Promise()
        return following

    def _starts_section(self, position: int, damaged: int) -> bool:
        """A head is believed if its content starts as that type's does, or if it is followed by another head."""
        if position == damaged or not (head := self._head(position)):
            return False
        kind, place = head
        start = self._data[place.start : place.start + 4]
        if kind == Section.CHUNK_BODY and (is_stream(start) or entry_at(self._data, place.start, len(self._data))):
            return True
        is_chained = place.stop == len(self._data) or self._head(place.stop) is not None
        return is_chained and (kind == Section.CHUNK_BODY or start[:1] in (b"\x08", b"\x0a"))
