"""Reads a ROS 1 bag, converting its messages to CDR."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag1 import Reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from smart_recorder.bags.storage import Select, Storage, everything
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import TRANSIENT_LOCAL, Channel, Message, Qos
from smart_recorder.messages.definitions import standard_types

_HEADER = "std_msgs/msg/Header"
_RENAMED = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}
_LATCHED = Qos(depth=1, durability=TRANSIENT_LOCAL)


def _ros2_types(name: str, connection: Connection) -> Typestore:
    """The bag's own definitions, with ROS 2's header, and ROS 2's field names where only their case differs."""
    types = get_types_from_msg(connection.msgdef.data, connection.msgtype)
    types[name] = types.pop(connection.msgtype)
    for key, (_, fields) in types.items():
        standard = standard_types().fielddefs.get(key)
        if standard and (key == _HEADER or [(field.lower(), kind) for field, kind in fields] == standard[1]):
            types[key] = standard
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store


class Ros1Reader(Storage):
    """rosbags fails on bad bytes in many ways, so every exception from it counts as damage."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._routes: dict[int, tuple[Channel, Typestore | None]] = {}
        try:
            with Reader(path) as reader:
                connections = list(reader.connections)
                if reader.message_count:
                    self._cover(reader.start_time, reader.end_time - 1)
        except Exception as error:
            raise InputError(
                f"{path} cannot be read ({error}); after a crash, run `rosbag reindex` on a copy"
            ) from None
        latching = Counter(c.topic for c in connections if getattr(c.ext, "latching", 0))
        for connection in connections:
            channel, store = self._route(connection)
            channel = replace(channel, qos=(_LATCHED,) * latching[connection.topic])
            self._routes[connection.id] = channel, store
            self.counts[channel] += connection.msgcount

    def messages(self, select: Select = everything) -> Iterator[Message]:
        time = self.start
        with Reader(self.path) as reader:
            wanted = [c for c in reader.connections if select(self._routes[c.id][0], self.start, self.end)]
            try:
                for connection, time, data in reader.messages(wanted) if wanted else ():
                    channel, store = self._routes[connection.id]
                    if select(channel, time, time) and (converted := self._convert(channel, store, data, time)):
                        yield converted
            except Exception as error:
                self._report(f"after time {time}", f"the rest is unreadable ({error})")

    def _route(self, connection: Connection) -> tuple[Channel, Typestore | None]:
        name = _RENAMED.get(connection.msgtype, connection.msgtype)
        try:
            store = _ros2_types(name, connection)
            return Channel(connection.topic, name, store.generate_msgdef(name, ros_version=2)[0], "ros2msg"), store
        except Exception:
            return Channel(connection.topic, connection.msgtype, serialization="ros1"), None

    def _convert(self, channel: Channel, store: Typestore | None, data: bytes, time: int) -> Message | None:
        try:
            return Message(channel, time, bytes(store.ros1_to_cdr(data, channel.type) if store else data), time)
        except Exception:
            self._report(f"time {time}", f"a message on {channel.topic} does not fit its definition")
            return None
