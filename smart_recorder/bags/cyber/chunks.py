"""The body of a Cyber record's chunk: its compression, and the messages in it."""

import bz2
from contextlib import suppress
from typing import NamedTuple

import lz4.block
import lz4.frame

from smart_recorder.bags.cyber.layout import Buffer, Fields, read_varint
from smart_recorder.core.errors import DamageError, raise_if_out_of_memory
from smart_recorder.core.units import FOREVER

MAX_EXPANDED = 512 << 20  # Apollo ends a chunk at 200 MiB
MAX_NAME = 1024

_BZ2_MAGIC, _LZ4_MAGIC = b"BZh", b"\x04\x22\x4d\x18"
_LZ4_MAX_RATIO = 255
_STEP = 1 << 16
_MESSAGE_TAG = 0x0A
_MAX_FIELDS_SIZE = 4 * MAX_NAME  # all of a message's fields but its content


class Entry(NamedTuple):
    """A message in a body. `end` is where the next one starts."""

    name: bytes
    time: int
    offset: int
    size: int
    end: int


def entry_at(data: Buffer, position: int, limit: int) -> Entry | None:
    """None unless a whole message lies there. Its two lengths must agree, which stray bytes hardly ever do."""
    if position >= limit or data[position] != _MESSAGE_TAG:
        return None
    try:
        size, start = read_varint(data, position + 1, limit)
        if (end := start + size) > limit:
            return None
        message = Fields(data, slice(start, end), most=8)
        name, time, content = message.place(1), message.number(2), message.place(3)
    except DamageError:
        return None
    known = message.found.keys() & {1, 2, 3}
    if not 0 < name.stop - name.start <= MAX_NAME or time >= FOREVER or len(known) < min(3, len(message.found)):
        return None
    if size - (content.stop - content.start) > _MAX_FIELDS_SIZE:
        return None
    return Entry(data[name], time, content.start, content.stop - content.start, end)


def is_stream(start: bytes) -> bool:
    """Whether a body is compressed. The header cannot tell: Apollo names a compression there and then applies none."""
    return start.startswith((_BZ2_MAGIC, _LZ4_MAGIC))


def expand(data: Buffer, place: slice) -> tuple[bytes, bool]:
    """What a compressed body holds, and whether that is all of it. It is bzip2, an LZ4 frame or a bare LZ4 block."""
    try:
        if is_stream(data[place.start : place.start + 4]):
            return _expand_stream(data, place)
        return _expand_block(data[place]), True
    except (OSError, RuntimeError, ValueError, lz4.block.LZ4BlockError) as error:
        raise_if_out_of_memory(error)
        raise DamageError(f"a chunk cannot be decompressed ({error})") from None


def _expand_stream(data: Buffer, place: slice) -> tuple[bytes, bool]:
    """In steps, so that a damaged size costs no more than the stream itself."""
    is_bz2 = data[place.start] == _BZ2_MAGIC[0]
    stream = bz2.BZ2Decompressor() if is_bz2 else lz4.frame.LZ4FrameDecompressor()
    parts, size = [], 0
    for start in range(place.start, place.stop, _STEP):
        if stream.eof:
            break
        pending = data[start : min(start + _STEP, place.stop)]
        while not stream.eof:
            parts.append(stream.decompress(pending, _STEP))
            pending = b""
            if (size := size + len(parts[-1])) > MAX_EXPANDED:
                raise DamageError(f"a chunk expands to more than the limit of {MAX_EXPANDED} bytes")
            if len(parts[-1]) < _STEP:
                break
    return b"".join(parts), bool(stream.eof)


def _expand_block(body: bytes) -> bytes:
    """Some writers put the expanded size before the block."""
    room = min(MAX_EXPANDED, _LZ4_MAX_RATIO * len(body))
    if int.from_bytes(body[:4], "little") <= room:
        with suppress(lz4.block.LZ4BlockError):
            return bytes(lz4.block.decompress(body))
    return bytes(lz4.block.decompress(body, uncompressed_size=room))
