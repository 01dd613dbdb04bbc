"""A plain, slow reader of intact segments, written from docs/format.md. It imports nothing of ours."""

import io
import itertools
import json
import struct
import zlib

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


def fast(stream, size):
    (layout,) = stream.read(1)
    if layout == 0:
        return chunk(stream, size)
    if layout == 1:
        (stride,) = unpack(stream, "<I")
        return from_planes(chunk(stream, size), stride)
    offset, rows, stride = unpack(stream, "<III")
    around = chunk(stream, size - rows * stride)
    return around[:offset] + from_planes(b"".join(chunk(stream, rows) for _ in range(stride)), stride) + around[offset:]


CODECS = {0: lambda stream, size: stream.read(size), 1: chunk, 2: fast}


def header(stream):
    prefix = stream.read(16)
    magic, major, _, length, _, crc = struct.unpack("<IBBHII", prefix)
    rest = stream.read(length - 16)
    assert (major, crc) == (1, zlib.crc32(prefix[:12] + rest))
    return magic, rest


def subframe(stream, channels, decode):
    magic, fields = header(stream)
    channel, _, codec, _, count, size, raw, _, _, _, time, _, order, crc = struct.unpack_from("<IBBHIIIIIIqqQI", fields)
    body = stream.read(size)
    assert (magic, crc) == (0x48595053, zlib.crc32(body))
    body = io.BytesIO(body)
    table = from_planes(chunk(body, 32 * count), 32)
    data = io.BytesIO(CODECS[codec](body, raw) if decode else b"")
    for time_step, publish, order_step, length in struct.iter_unpack("<4q", table):
        time, order = time + time_step, order + order_step
        yield order, channels[channel]["topic"], time, time + publish, data.read(length)


def read_segment(path, decode=True):
    """(order, topic, time, publish time, bytes) of every message."""
    content = path.read_bytes()
    index_position, crc, magic = struct.unpack("<QI4s", content[-16:])
    assert (magic, crc) == (b"EPYH", zlib.crc32(content[-16:-8]))
    stream, channels, messages, frames = io.BytesIO(content), {}, [], []
    while (position := stream.tell()) < len(content) - 16:
        magic, fields = header(stream)
        if magic == 0x48595052:
            kind, size, json_size, crc = struct.unpack_from("<IIII", fields)
            body = stream.read(size)
            assert crc == zlib.crc32(body)
            record = json.loads(chunk(io.BytesIO(body), json_size))
            channels |= {channel["id"]: channel for channel in record.get("channels", [])}
            assert (kind == 7) == (position == index_position)
            continue
        count, entry_size, start, duration, _, _, payload_size, crc = struct.unpack_from("<IIqQqIII", fields)
        index = stream.read(count * entry_size)
        assert (magic, crc) == (0x48595046, zlib.crc32(index))
        frames.append([position, start, start + duration])
        payload = stream.read(payload_size)
        for entry in range(count):
            offset, length = struct.unpack_from("<II", index, entry * entry_size + 8)
            messages += subframe(io.BytesIO(payload[offset : offset + length]), channels, decode)
    assert record["frames"] == frames
    return sorted(messages)
