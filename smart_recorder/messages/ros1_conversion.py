"""Converts ROS 1 messages to CDR, under a ROS 2 definition that is made from their own."""

import re
from functools import lru_cache
from typing import Any

from smart_recorder.core.errors import raise_if_out_of_memory
from smart_recorder.core.type_names import canonical_type
from smart_recorder.messages.decoders import decoder_for
from smart_recorder.messages.decoders.base import Schema
from smart_recorder.messages.definitions import standard_types
from smart_recorder.messages.interface_files import MAX_FILE_SIZE

_HEADER = "std_msgs/msg/Header"
_TIMES = "builtin_interfaces/msg/Time", "builtin_interfaces/msg/Duration"
_RENAMED = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}
_FIXED_ARRAY = re.compile(r"(?m)^[ \t]*(?!u?int\d|float\d|bool\b|byte\b|char\b)[\w/]+\[(\d+)\]")
_MAX_FIXED_ITEMS = 10_000  # rosbags generates code for each message or string in a fixed array


def ros2_name(type_name: str) -> str:
    name = canonical_type(type_name)
    return _RENAMED.get(name, name)


class Conversion:
    """ROS 2's header replaces ROS 1's, and its field names replace those that differ only in case.

    All else stays as the ROS 1 definition has it, also where ROS 2 has a type of that name with other fields.
    """

    def __init__(self, name: str, definition: str) -> None:
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore

        standard = standard_types().fielddefs
        types = {key: standard[key] for key in _TIMES} | get_types_from_msg(definition, name)
        original = get_typestore(Stores.EMPTY)
        original.fielddefs.update(types)
        used: dict[str, tuple[str, str]] = {}
        self.md5sum = original.gendefhash(name, used)[1]
        self.name = name
        self.ros1_fields: dict[str, Any] = dict(types)
        self.drops_seq = _HEADER in (name, *used)
        self.unlike_ros2 = []
        for key in (name, *used):
            if key == _HEADER or (key in standard and _lowered(types[key]) == standard[key][1]):
                types[key] = standard[key]
            elif key in standard:
                self.unlike_ros2.append(key)
        self._store = get_typestore(Stores.EMPTY)
        self._store.register({key: types[key] for key in (*_TIMES, name, *used)})
        self.definition = self._store.generate_msgdef(name, ros_version=2)[0] or "\n"

    def convert(self, data: bytes) -> bytes | None:
        """None if `data` does not fit the definition."""
        self._store.max_sequence_length = max(len(data), 1 << 12)  # or a damaged length is counted up to, for minutes
        try:
            return bytes(self._store.ros1_to_cdr(data, self.name))
        except Exception as error:  # rosbags' generated code fails in many ways
            raise_if_out_of_memory(error)
            return None

    def fits(self, data: bytes) -> bool:
        return self.convert(data) is not None


def _lowered(entry: Any) -> list[Any]:
    return [(field.lower(), kind) for field, kind in entry[1]]


@lru_cache(maxsize=256)
def conversion_for(type_name: str, definition: str) -> Conversion | None:
    """None if the definition cannot be parsed, lacks a type that it uses, or is over a limit."""
    if len(definition) > MAX_FILE_SIZE:
        return None
    try:
        if sum(map(int, _FIXED_ARRAY.findall(definition))) > _MAX_FIXED_ITEMS:
            return None
        decoder_for("ros1", Schema(type_name, "ros1msg", definition))  # for its limits
        return Conversion(ros2_name(type_name), definition.replace("\r\n", "\n"))
    except Exception as error:  # rosbags' parser fails in many ways
        raise_if_out_of_memory(error)
        return None
