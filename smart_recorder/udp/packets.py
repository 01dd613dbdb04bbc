"""Reads the packets in Packets messages, without ROS."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Message
from smart_recorder.core.topics import PACKETS_TYPE
from smart_recorder.messages.definitions import MessageType


class Packet(NamedTuple):
    time: int
    sender_address: int
    sender_port: int
    address: str
    port: int
    data: bytes


def packets_in(messages: Iterable[Message]) -> Iterator[Packet]:
    for message in (message for message in messages if message.channel.canonical_type == PACKETS_TYPE):
        try:
            batch = MessageType(message.channel).decode(message.data)
            data, position = batch.data.tobytes(), 0
            columns = batch.times, batch.sender_addresses, batch.sender_ports, batch.sizes
            for time, sender, port, size in zip(*(column.tolist() for column in columns), strict=True):
                yield Packet(time, sender, port, batch.address, batch.port, data[position : position + size])
                position += size
        except ValueError as error:
            raise DamageError(f"{message.channel.topic} at {message.time}: {error}") from None
