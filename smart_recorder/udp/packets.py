"""The Packets message, serialized without ROS."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Message
from smart_recorder.core.topics import PACKETS_TYPE
from smart_recorder.core.units import SECOND
from smart_recorder.messages.definitions import MessageType


class Packet(NamedTuple):
    time: int
    sender_address: int
    sender_port: int
    address: str
    port: int
    data: bytes


def serialize(address: str, port: int, columns: tuple[ArrayLike, ...], payloads: Iterable[bytes]) -> bytes:
    """`columns` are the times, sender addresses, sender ports and sizes."""
    arrays = [np.asarray(column, kind) for column, kind in zip(columns, ("<i8", "<u4", "<u2", "<u4"), strict=True)]
    body = bytearray(struct.pack("<iI", *divmod(int(arrays[0][0]), SECOND)))

    def append(data: bytes, alignment: int) -> None:
        body.extend(bytes(-len(body) % alignment) + data)

    for text in (b"\0", address.encode() + b"\0"):
        append(struct.pack("<I", len(text)) + text, 4)
    append(struct.pack("<H", port), 2)
    for array in arrays:
        append(struct.pack("<I", len(array)), 4)
        append(array.tobytes(), array.itemsize)
    append(struct.pack("<I", int(arrays[3].sum())), 4)
    return b"".join((b"\0\1\0\0", body, *payloads))


def packets_in(messages: Iterable[Message]) -> Iterator[Packet]:
    for message in (message for message in messages if message.channel.type == PACKETS_TYPE):
        try:
            batch = MessageType(message.channel).decode(message.data)
            data, position = batch.data.tobytes(), 0
            columns = batch.times, batch.sender_addresses, batch.sender_ports, batch.sizes
            for time, sender, port, size in zip(*(column.tolist() for column in columns), strict=True):
                yield Packet(time, sender, port, batch.address, batch.port, data[position : position + size])
                position += size
        except ValueError as error:
            raise DamageError(f"{message.channel.topic} at {message.time}: {error}") from None
