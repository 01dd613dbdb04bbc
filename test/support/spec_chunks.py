"""Chunks and planes, written from docs/spec/hyperframes.md."""

import itertools
import struct

import zstandard


def unpack(stream, layout):
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def chunk(stream, size):
    (tag,) = stream.read(1)
    if tag & 0x7F == 0:
        data = stream.read(size)
    elif tag & 0x7F == 1:
        data = stream.read(1) * size
    else:
        data = zstandard.decompress(stream.read(*unpack(stream, "<I")))
    assert len(data) == size
    return bytes(total % 256 for total in itertools.accumulate(data)) if tag & 0x80 else data


def from_planes(planes, stride):
    rows = len(planes) // stride
    data = bytearray(len(planes))
    for plane in range(stride):
        data[plane::stride] = planes[plane * rows : (plane + 1) * rows]
    return bytes(data)
