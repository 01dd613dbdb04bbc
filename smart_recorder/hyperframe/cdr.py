"""Finds the points, pixels and stamp inside a serialized message, without decoding it."""

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel
from smart_recorder.core.topics import PACKETS_TYPE
from smart_recorder.core.units import SECOND


class Kind(IntEnum):
    OTHER = 0
    CLOUD = 1
    IMU = 2
    IMAGE = 3
    PACKET = 4


RASTER_KINDS = Kind.CLOUD, Kind.IMAGE, Kind.PACKET
_KINDS = {
    "sensor_msgs/msg/PointCloud2": Kind.CLOUD,
    "sensor_msgs/msg/Imu": Kind.IMU,
    "sensor_msgs/msg/Image": Kind.IMAGE,
    PACKETS_TYPE: Kind.PACKET,
}
STAMP_END = 12  # in a message that starts with one
_MAX_FIELDS = 256


class Field(NamedTuple):
    name: str
    offset: int
    datatype: int
    length: int


class Raster(NamedTuple):
    """A cloud's points or an image's pixels: `size` bytes at `offset`. The other numbers are the sender's claims."""

    offset: int
    size: int
    width: int
    height: int
    item_size: int
    row_size: int
    big_endian: bool
    fields: tuple[Field, ...] = ()
    encoding: str = ""
    is_packets: bool = False


class Cursor:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 4
        self.uint32_format = "<I" if data[1] & 1 else ">I"

    def uint8(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def uint32(self) -> int:
        self.position += -self.position % 4 + 4
        return int(struct.unpack_from(self.uint32_format, self.data, self.position - 4)[0])

    def sequence(self) -> tuple[int, int]:
        size = self.uint32()
        self.position += size
        if self.position > len(self.data):
            raise IndexError
        return self.position - size, size

    def array(self, item_size: int) -> tuple[int, int]:
        """Its offset and count."""
        if count := self.uint32():
            self.position += -(self.position - 4) % item_size + count * item_size
        return self.position - count * item_size, count

    def string(self) -> str:
        offset, size = self.sequence()
        return self.data[offset : offset + size].rstrip(b"\0").decode(errors="replace")


def kind_of(channel: Channel) -> Kind:
    return _KINDS.get(channel.canonical_type, Kind.OTHER) if channel.serialization == "cdr" else Kind.OTHER


def sensor_time(channel: Channel, data: bytes) -> int | None:
    return leading_time(data) if channel.stamped else None


def leading_time(data: bytes) -> int | None:
    """Reads the time that a message starts with."""
    if len(data) < STAMP_END:
        return None
    seconds, fraction = struct.unpack_from("<iI" if data[1] & 1 else ">iI", data, 4)
    return int(seconds * SECOND + fraction)


def leading_times(batch: Batch) -> NDArray[np.int64]:
    """`leading_time` of each message, and 0 for one that is too short."""
    is_long, heads = batch.rows["size"] >= STAMP_END, np.zeros((len(batch), STAMP_END), np.uint8)
    heads[is_long] = batch[is_long].leading_bytes(STAMP_END)
    words = np.where(heads[:, 1:2] & 1, heads.view("<u4"), heads.view(">u4")).astype(np.uint32)
    times: NDArray[np.int64] = words[:, 1].astype(np.int32).astype(np.int64) * SECOND + words[:, 2]
    return times


def _packets(cursor: Cursor) -> Raster | None:
    """Only packets of one size make a raster."""
    cursor.sequence()  # the address
    cursor.position += cursor.position % 2 + 2  # the port
    *_, (position, count) = (cursor.array(size) for size in (8, 4, 2, 4))
    offset, size = cursor.sequence()
    sizes = cursor.data[position : position + 4 * count]
    if not count or not size or size % count or sizes != sizes[:4] * count:
        return None
    return Raster(offset, size, 0, 0, size // count, 0, False, is_packets=True)


def find_raster(kind: Kind, data: bytes) -> Raster | None:
    """None for other kinds, and for bytes that are not such a message."""
    if kind not in RASTER_KINDS:
        return None
    try:
        cursor = Cursor(data)
        cursor.position += 8  # the stamp
        cursor.sequence()  # the frame id
        if kind == Kind.PACKET:
            return _packets(cursor)
        height, width = cursor.uint32(), cursor.uint32()
        if kind == Kind.IMAGE:
            encoding, big_endian, row_size = cursor.string(), bool(cursor.uint8()), cursor.uint32()
            return Raster(
                *cursor.sequence(), width, height, row_size // max(width, 1), row_size, big_endian, (), encoding
            )
        if (count := cursor.uint32()) > _MAX_FIELDS:
            return None
        fields = tuple(Field(cursor.string(), cursor.uint32(), cursor.uint8(), cursor.uint32()) for _ in range(count))
        big_endian, item_size, row_size = bool(cursor.uint8()), cursor.uint32(), cursor.uint32()
        return Raster(*cursor.sequence(), width, height, item_size, row_size, big_endian, fields)
    except (IndexError, struct.error):
        return None
