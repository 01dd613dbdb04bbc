"""Decodes messages from the definitions stored with them, so that no message package has to be installed.

rosbags is imported only where it is used, because it brings numpy into processes that decode nothing.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

SEPARATOR = "=" * 80 + "\n"


def join_definition(root: str, parts: Callable[[str], tuple[str, list[str]]]) -> str:
    """Builds the ros2msg definition of `root`. `parts` gives a type's own text and the types that it uses."""
    texts: dict[str, str] = {}
    pending = [root]
    while pending:
        if (name := pending.pop(0)) not in texts:
            text, used = parts(name)
            texts[name] = text if text.endswith("\n") else text + "\n"
            pending += used
    sections = (f"{SEPARATOR}MSG: {short_name(name)}\n{text}" for name, text in texts.items() if name != root)
    return texts[root] + "".join(sections)


def short_name(type_name: str) -> str:
    """`pkg/Name`, as a .msg file spells a type."""
    package, *_, name = type_name.split("/")
    return f"{package}/{name}"


@cache
def standard_types() -> "Typestore":
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_JAZZY)


def with_definition(channel: Channel) -> Channel:
    """Bags before Iron store no definitions. This supplies those of the standard types and of our own."""
    if channel.definition or not (_own_text(channel.type) or channel.type in standard_types().fielddefs):
        return channel
    return replace(channel, definition=join_definition(channel.type, _known_parts), definition_encoding="ros2msg")


def _own_text(type_name: str) -> str:
    found = re.fullmatch(r"smart_recorder/msg/(\w+)", type_name)
    path = files.shipped("msg") / f"{found[1]}.msg" if found else None
    return path.read_text(encoding="utf-8") if path and path.exists() else ""


def _known_parts(type_name: str) -> tuple[str, list[str]]:
    from rosbags.typesys import get_types_from_msg

    text = _own_text(type_name) or standard_types().generate_msgdef(type_name, ros_version=2)[0].split(SEPARATOR)[0]
    (_, fields), *_ = get_types_from_msg(text, type_name).values()
    return text, [name for _, field in fields if (name := nested_type(field))]


def nested_type(field: Any) -> str | None:
    """The message type of a rosbags field, or of its items if it is an array. None for a primitive type."""
    kind, detail = field
    if kind.name in ("ARRAY", "SEQUENCE"):
        return nested_type(detail[0])
    return str(detail) if kind.name == "NAME" else None


class MessageType:
    """The layout of one channel's messages."""

    def __init__(self, channel: Channel) -> None:
        from rosbags.typesys import TypesysError

        channel = with_definition(channel)
        if channel.serialization != "cdr" or not channel.definition:
            raise InputError(f"{channel.topic} cannot be decoded: {channel.type} has no known CDR definition")
        try:
            self.name, self._store = _load(channel.type, channel.definition, channel.definition_encoding)
        except (TypesysError, KeyError, SyntaxError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{channel.topic} cannot be decoded: bad definition of {channel.type}: {cause}") from None

    def decode(self, data: bytes) -> Any:
        """Raises ValueError if `data` is not a message of this type."""
        try:
            return self._store.deserialize_cdr(data, self.name)
        except Exception as error:  # rosbags' generated code fails in many ways
            raise ValueError(f"not a valid {self.name} ({type(error).__name__})") from error

    def fields(self, type_name: str) -> dict[str, Any]:
        """The fields of this type, or of one nested in it."""
        return dict(self._store.fielddefs[type_name][1])

    def constants(self) -> dict[str, Any]:
        """The constants of this type and its nested types, as `NAME` and `Type.NAME`. In a clash, this type wins."""
        found: dict[str, Any] = {}
        for type_name in (*self._store.fielddefs, self.name):
            for name, _, value in self._store.fielddefs[type_name][0]:
                found[name] = found[f"{type_name.rpartition('/')[2]}.{name}"] = value
        return found


@lru_cache(maxsize=256)
def _load(type_name: str, definition: str, encoding: str) -> tuple[str, "Typestore"]:
    from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

    types = {}
    if encoding == "ros2idl":
        for section in definition.split(SEPARATOR):
            if section.strip():
                types.update(get_types_from_idl(re.sub(r"\AIDL: .*\n", "", section)))
    else:
        package, name = short_name(type_name).split("/")
        type_name = f"{package}/msg/{name}"  # as rosbags names it, also for the messages of an action
        types = get_types_from_msg(definition, type_name)
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    store.get_msgdef(type_name)
    return type_name, store
