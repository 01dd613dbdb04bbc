"""A message type as a tree of values, lists and structs, each with the Arrow type that holds it."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from smart_recorder.core.errors import InputError
from smart_recorder.messages.definitions import MessageType

MAX_FIELDS = 50_000  # a short definition can name a type many times at each level
MAX_DEPTH = 32

NUMBERS = {name: name for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()}  # noqa: SIM905
NUMBERS |= {"byte": "int8", "char": "uint8"}  # as `decode` gives them
JSON = "json"  # text, for a value that has no fixed shape
_OTHERS = {"string": pa.string(), "wstring": pa.string(), "wchar": pa.uint16(), JSON: pa.string()}


@dataclass(frozen=True, eq=False)
class Value:
    kind: str  # a numpy type, or a key of _OTHERS
    arrow: Any


@dataclass(frozen=True, eq=False)
class List:
    item: "Shape"
    length: int | None  # None if each message gives its own
    arrow: Any


@dataclass(frozen=True, eq=False)
class Struct:
    fields: dict[str, "Shape"]
    arrow: Any


Shape = Value | List | Struct


def shape_of(topic: str, message_type: MessageType) -> tuple[Struct, int]:
    """Also returns the number of fields, at all levels."""
    count = 0

    def struct(name: str, parents: tuple[str, ...]) -> Struct:
        fields = {key: shape(field, (*parents, name)) for key, field in message_type.fields(name).items()}
        return Struct(fields, pa.struct([(key, field.arrow) for key, field in fields.items()]))

    def shape(field: Any, parents: tuple[str, ...]) -> Shape:
        nonlocal count
        if (count := count + 1) > MAX_FIELDS:
            raise InputError(f"{topic} cannot be a table: {message_type.name} has over {MAX_FIELDS} fields")
        kind, detail = field
        if kind.name == "BASE":
            return _value(detail[0])
        if len(parents) >= MAX_DEPTH:
            return _value(JSON)
        if kind.name == "NAME":
            # Arrow has no type that contains itself, and Parquet none without fields.
            return _value(JSON) if detail in parents or not message_type.fields(detail) else struct(detail, parents)
        is_bytes = detail[0][0].name == "BASE" and detail[0][1][0] == "byte"
        item = _value("uint8") if is_bytes else shape(detail[0], (*parents, ""))
        arrow = pa.binary() if item.arrow == pa.uint8() else pa.list_(item.arrow)
        return List(item, detail[1] if kind.name == "ARRAY" else None, arrow)

    return struct(message_type.name, ()), count


def _value(kind: str) -> Value:
    if kind in NUMBERS:
        return Value(NUMBERS[kind], pa.from_numpy_dtype(NUMBERS[kind]))
    kind = kind if kind in _OTHERS else JSON
    return Value(kind, _OTHERS[kind])
