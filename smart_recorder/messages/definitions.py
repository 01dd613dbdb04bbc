"""Decodes messages from the definitions stored with them, so that no message package has to be installed.

rosbags is imported only where it is used, because it brings numpy into processes that decode nothing.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel
from smart_recorder.core.type_names import canonical_type
from smart_recorder.messages.decoders import decoder_for
from smart_recorder.messages.decoders.base import Schema, nested_type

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
    package, *_, name = canonical_type(type_name).split("/")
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


class MessageType:
    """The layout of one channel's messages, in any encoding."""

    def __init__(self, channel: Channel) -> None:
        if not channel.definition and channel.serialization == "cdr":
            channel = with_definition(replace(channel, type=channel.canonical_type))
        if not channel.definition and channel.why_undefined:
            raise InputError(f"{channel.topic} cannot be decoded: {channel.why_undefined}")
        try:
            schema = Schema(channel.type, channel.definition_encoding, channel.definition)
            self.decoder = decoder_for(channel.serialization, schema)
        except InputError as error:
            raise InputError(f"{channel.topic} cannot be decoded: {error}") from None
        self.name = self.decoder.name
        self.assumed: set[str] = set()  # the JSON fields that triggers have named, and that no schema declares

    def decode(self, data: bytes) -> Any:
        """Raises ValueError if `data` is not a message of this type."""
        try:
            return self.decoder.decode(data)
        except ValueError as error:
            raise ValueError(f"not a valid {self.name} ({error})") from None

    def fits(self, data: bytes) -> bool:
        """Whether `data` is exactly one such message, with no more padding than a real serializer leaves."""
        return self.decoder.fits(data)

    def fields(self, type_name: str) -> dict[str, Any]:
        """The fields of this type, or of one nested in it. A protobuf or JSON type may contain itself.

        `read_field` gives the value of a field in the shape that is described here.
        """
        return dict(self.decoder.types[type_name])

    def constants(self) -> dict[str, Any]:
        """The constants of this type and its nested types, as `NAME` and `Type.NAME`. In a clash, this type wins."""
        return dict(self.decoder.constants)


def why_undecodable(channel: Channel, data: bytes | None = None) -> str:
    """A sentence if the channel, or this message of it, cannot be decoded. Otherwise it is empty."""
    try:
        message_type = MessageType(channel)
        if data is not None:
            message_type.decode(data)
    except InputError as error:
        return str(error)
    except ValueError as error:
        return f"a message on {channel.topic} is {error}"
    return ""
