"""Parses ros1msg and ros2msg definitions: a .msg file, followed by those of the types that it uses."""

import re
from typing import Any, NamedTuple

from smart_recorder.core.errors import InputError
from smart_recorder.core.type_names import canonical_type
from smart_recorder.messages.decoders.base import MAX_FIELDS, MAX_TYPES, Field, Node, base, check_limit

# The `struct` format of each type of fixed size.
NUMBERS = {"bool": "?", "byte": "b", "char": "B", "wchar": "H", "float32": "f", "float64": "d"}
NUMBERS |= {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
NUMBERS |= {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}
TEXTS = "string", "wstring"

_TIME, _DURATION = "builtin_interfaces/msg/Time", "builtin_interfaces/msg/Duration"
_ALIASES = {"time": _TIME, "duration": _DURATION, "Header": "std_msgs/msg/Header"}
_MEMBER = re.compile(
    r"(?P<type>[\w/:]+)(?:<=(?P<bound>\d{1,10}))?(?P<array>\[(?P<at_most><=)?(?P<length>\d{0,10})\])?"
    r"\s+(?P<name>[A-Za-z]\w*)(?:\s*=(?P<value>.*)|[\s#].*)?",
    re.ASCII,
)
_QUOTED = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*)\1\s*(?:#.*)?""")


class Struct(NamedTuple):
    fields: dict[str, Field]
    constants: dict[str, Any]


def message_name(type_name: str) -> str:
    """A .msg file cannot say that a type belongs to an action or a service, so all are `pkg/msg/Name` here."""
    package, *others = canonical_type(type_name).split("/")
    return f"{package}/msg/{others[-1]}" if others else package


def parse_msg(text: str, root: str, *, is_ros1: bool) -> dict[str, Struct]:
    types = {root: Struct({}, {})}
    owner, struct, members = root, types[root], 0
    for line in map(str.strip, text.removeprefix("\ufeff").replace("\r", "\n").split("\n")):
        if not line or line.startswith(("#", "===")):
            continue
        if line.startswith("MSG:"):
            owner, struct = message_name(line[4:]), Struct({}, {})
            if owner not in types or (owner == root and not members):
                types[owner] = struct
            check_limit(len(types), MAX_TYPES, "types")
            continue
        check_limit(members := members + 1, MAX_FIELDS, "fields")
        if not (member := _MEMBER.fullmatch(line)):
            raise InputError(f"{line[:80]!r} is neither a field nor a constant")
        name = member["name"]
        if member["value"] is not None:
            struct.constants[name] = _constant(member["type"], member["value"].strip(), is_ros1)
        elif name in struct.fields:
            raise InputError(f"{owner} has two fields named '{name}'")
        else:
            struct.fields[name] = _field(member, owner)
    types.setdefault(_TIME, Struct({"sec": base("uint32" if is_ros1 else "int32"), "nanosec": base("uint32")}, {}))
    types.setdefault(_DURATION, Struct({"sec": base("int32"), "nanosec": base("int32" if is_ros1 else "uint32")}, {}))
    return types


def _field(member: re.Match[str], owner: str) -> Field:
    kind = member["type"]
    if kind in NUMBERS or kind in TEXTS:
        item = base(kind, int(member["bound"] or 0))
    else:
        name = message_name(_ALIASES.get(kind, kind))
        item = Node.NAME, name if "/" in name else f"{owner.partition('/')[0]}/msg/{name}"
    if not member["array"]:
        return item
    is_fixed = member["length"] and not member["at_most"]
    return Node.ARRAY if is_fixed else Node.SEQUENCE, (item, int(member["length"] or 0))


def _constant(kind: str, text: str, is_ros1: bool) -> Any:
    if kind in TEXTS and is_ros1:
        return text  # to the end of the line, with any quotes and #
    if quoted := _QUOTED.fullmatch(text):
        return quoted[2].replace(f"\\{quoted[1]}", quoted[1])
    text = text.partition("#")[0].strip()
    return text if kind in TEXTS else literal(text)


def literal(text: str) -> Any:
    """A constant's number. Any other text stays as it is, since no constant changes the layout of a message."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for parse in (int, lambda digits: int(digits, 0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
