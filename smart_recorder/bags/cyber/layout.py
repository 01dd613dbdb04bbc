"""The layout of Apollo's Cyber record: a header, then sections that each hold one protobuf message.

The wire format is read here field by field, since protobuf's own parser gives nothing of a chunk that is cut off.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice

from smart_recorder.core.errors import DamageError

Buffer = bytes | mmap.mmap

SECTION = struct.Struct("<I4xQ")  # its type and its size. Old writers leave the padding uninitialised.
HEADER_ROOM = 2048
FIRST_SECTION = SECTION.size + HEADER_ROOM
COMPRESS_LZ4 = 2
RECORD_NAME = re.compile(r"(?P<stem>.+)\.record(?:\.(?P<number>[0-9]{1,6}))?(?:\.[0-9]+)*")  # a date may follow


class Section(IntEnum):
    HEADER = 0
    CHUNK_HEADER = 1
    CHUNK_BODY = 2
    INDEX = 3
    CHANNEL = 4


class Header(IntEnum):
    """The numbers of the header's fields."""

    MAJOR_VERSION = 1
    MINOR_VERSION = 2
    COMPRESS = 3
    CHUNK_INTERVAL = 4
    SEGMENT_INTERVAL = 5
    INDEX_POSITION = 6
    CHUNK_NUMBER = 7
    CHANNEL_NUMBER = 8
    BEGIN_TIME = 9
    END_TIME = 10
    MESSAGE_NUMBER = 11
    SIZE = 12
    IS_COMPLETE = 13
    CHUNK_RAW_SIZE = 14
    SEGMENT_RAW_SIZE = 15
    MAP_INFO = 16
    VEHICLE_INFO = 17


# The fields of an index entry that hold what it says about its section.
INDEX_CACHES = {Section.CHANNEL: 101, Section.CHUNK_HEADER: 102, Section.CHUNK_BODY: 103}


def is_record(start: bytes) -> bool:
    """The format has no magic, but always begins with a small header section whose first field is a number."""
    if len(start) <= SECTION.size:
        return False
    kind, size = SECTION.unpack_from(start)
    return bool(kind == Section.HEADER and 0 < size <= HEADER_ROOM and start[SECTION.size] in range(0x08, 0x80, 8))


def read_varint(data: Buffer, position: int, end: int) -> tuple[int, int]:
    """The value, and the position after it."""
    value = shift = 0
    while position < end and shift < 70:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    raise DamageError("a number is malformed")


def read_fields(data: Buffer, position: int, end: int) -> Iterator[tuple[int, int | slice]]:
    """Each field's number, and its value or the place of its bytes."""
    while position < end:
        tag, position = read_varint(data, position, end)
        if tag < 8 or tag & 7 not in (0, 2):  # the format has only whole numbers and bytes
            raise DamageError("a field is malformed")
        value, position = read_varint(data, position, end)
        if tag & 7 == 0:
            yield tag >> 3, value
        elif position + value > end:
            raise DamageError("a field runs past its end")
        else:
            yield tag >> 3, slice(position, position + value)
            position += value


class Fields:
    """One protobuf message. A field that is absent reads as zero or as empty."""

    def __init__(self, data: Buffer, place: slice | None = None, most: int = 64) -> None:
        """With more than `most` fields it counts as damaged, which bounds the time that stray bytes can take."""
        found = read_fields(data, *((place.start, place.stop) if place else (0, len(data))))
        self._data, self.found = data, dict(islice(found, most))
        if next(found, None):
            raise DamageError("a message has too many fields")

    def number(self, field: int) -> int:
        if isinstance(value := self.found.get(field, 0), slice):
            raise DamageError("a field holds bytes in the place of a number")
        return value

    def place(self, field: int) -> slice:
        if not isinstance(value := self.found.get(field, slice(0, 0)), slice):
            raise DamageError("a field holds a number in the place of bytes")
        return value

    def content(self, field: int) -> bytes:
        return self._data[self.place(field)]

    def text(self, field: int) -> str:
        try:
            return self.content(field).decode()
        except UnicodeDecodeError:
            raise DamageError("a name is not text") from None


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field(number: int, value: int | bytes | str) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def fields(*values: int | bytes | str) -> bytes:
    """A message whose fields are numbered from 1."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1))
