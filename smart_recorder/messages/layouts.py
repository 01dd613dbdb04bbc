"""Whether bytes that were written under one definition mean the same under another."""

from collections.abc import Iterator
from typing import Any

from smart_recorder.messages.definitions import MessageType

_SAME_BYTES = {"byte": "uint8", "char": "uint8", "octet": "uint8"}


def same_layout(one: MessageType, other: MessageType) -> bool:
    """Constants, bounds and the names of types do not count. A field may have another name, but not another place."""
    return _same_fields(one, one.name, other, other.name)


def _same_fields(one: MessageType, name: str, other: MessageType, other_name: str) -> bool:
    ours, theirs = one.fields(name), other.fields(other_name)
    if len(ours) != len(theirs) or any(a != b and a in theirs for a, b in zip(ours, theirs, strict=True)):
        return False
    for field, other_field in zip(ours.values(), theirs.values(), strict=True):
        (*shape, item), (*other_shape, other_item) = _shape(field), _shape(other_field)
        if shape != other_shape:
            return False
        if not (_same_fields(one, item, other, other_item) if shape[-1] == "NAME" else item == other_item):
            return False
    return True


def _shape(field: Any) -> Iterator[str]:
    """Any array's kind and length, then the kind and the name of the item's type."""
    kind, detail = field
    yield kind.name
    if kind.name == "NAME":
        yield detail
    elif kind.name == "BASE":
        yield _SAME_BYTES.get(detail[0], detail[0])
    else:
        yield str(detail[1]) if kind.name == "ARRAY" else ""
        yield from _shape(detail[0])
