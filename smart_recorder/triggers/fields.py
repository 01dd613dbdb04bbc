"""Paths to a field of a message, such as `twist.twist.linear.x`, `ranges[0]` or `detections[].type`."""

import ctypes
import keyword
import math
import re
from numbers import Real
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.options import BOOLEANS, comma_separated, words
from smart_recorder.core.spelling import nearest
from smart_recorder.messages.decoders.base import ANY, nested_type, read_field
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Signal

_STEP = re.compile(r"([A-Za-z_][\w-]*)(?:\[(-?\d*)\])?")


def field_name(message_type: MessageType, owner: str, name: str) -> str:
    """An expression has to write `from_` for a field that is named `from`."""
    is_escaped = keyword.iskeyword(name[:-1]) and name.endswith("_")
    return name[:-1] if is_escaped and name not in message_type.decoder.types.get(owner, ()) else name


def field_of(message_type: MessageType, owner: str, name: str) -> Any:
    """The description of one field of the type `owner`, which is empty for a JSON value that has no schema."""
    fields = message_type.fields(owner) if owner else {}
    if name not in fields and (not owner or owner in message_type.decoder.open_types):
        message_type.assumed.add(name)
        return ANY
    if name not in fields:
        hint = f" (nearest: '{near}')" if (near := nearest(name, fields)) else ""
        raise InputError(f"{owner} has no field '{name}'{hint}; it has {', '.join(fields)}")
    return fields[name]


def is_array(field: Any) -> bool:
    return field[0].name in ("ARRAY", "SEQUENCE")


def primitive(field: Any) -> str:
    """The type of a field or of its items, such as float32; empty for a message."""
    return primitive(field[1][0]) if is_array(field) else field[1][0] if field[0].name == "BASE" else ""


def is_text(field: Any) -> bool:
    return primitive(field) in ("string", "wstring")


def is_untyped(field: Any) -> bool:
    return primitive(field) == "any"


def first_number(values: list[Any]) -> float | None:
    return next((float(value) for value in values if isinstance(value, Real)), None)


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | dict)


def _text_meanings(text: str, constants: dict[str, Any]) -> list[str]:
    """A value for a text field may be several, or one that has commas or spaces in it."""
    are_constants = all(word in constants for word in words(text))
    return [text, *(words(text) if are_constants else comma_separated(text))]


def _number(text: str, constants: dict[str, Any]) -> float | None:
    try:
        return float(constants.get(text, BOOLEANS.get(text.lower(), text)))
    except ValueError:
        return None


class FieldPath:
    def __init__(self, path: str) -> None:
        self.path = path
        steps = [_STEP.fullmatch(step) for step in path.strip().removeprefix("msg.").split(".")]
        if not all(steps):
            raise InputError(f"'{path}' is not a field path such as twist.linear.x or detections[].type")
        self._steps = [(step[1], step[2]) for step in steps if step]
        self._is_plain = all(index is None for _, index in self._steps)

    def check(self, message_type: MessageType, *, number: bool = False) -> None:
        """With `number`, the path must lead to exactly one."""
        owner: str | None = message_type.name
        for name, index in self._steps:
            if owner is None:
                raise InputError(f"'{self.path}' goes on after a plain value, at '{name}'")
            field = field_of(message_type, owner, name)
            if field != ANY and is_array(field) != (index is not None):
                fix = f"is an array: write {name}[0], or {name}[] for any item" if index is None else "is no array"
                raise InputError(f"in '{self.path}', '{name}' {fix}")
            owner = "" if is_untyped(field) else nested_type(field)
        if owner:
            raise InputError(f"'{self.path}' is a {owner}; pick one of {', '.join(message_type.fields(owner))}")
        if number and (is_text(field) or any(index == "" for _, index in self._steps)):
            raise InputError(f"'{self.path}' is not a single number")

    def values(self, message: Any) -> list[Any]:
        """Empty where an array is too short, or where the message lacks the field."""
        if self._is_plain:  # the usual path, which needs no lists
            for name, _ in self._steps:
                if (message := read_field(message, name)) is None:
                    return []
            return [message]
        values = [message]
        for name, index in self._steps:
            values = [read_field(value, name) for value in values]
            if index is not None:
                values = list(filter(_is_list, values))
            if index == "":
                values = [item for value in values for item in value]
            elif index is not None:
                values = [value[int(index)] for value in values if -len(value) <= int(index) < len(value)]
            values = [value for value in values if value is not None]
        return values

    def signals(self, message_type: MessageType, scale: float = 1.0) -> list[Signal]:
        """The field as a signal, or none if it is text. The greatest item stands for an array."""
        if is_text(self._field(message_type)[1]):
            return []

        def measure(_: int, message: Any) -> float:
            numbers = [float(value) for value in self.values(message) if not isinstance(value, str | list | dict)]
            return scale * max((number for number in numbers if not math.isnan(number)), default=math.nan)

        return [Signal(f"max of {self.path}" if "[]" in self.path else self.path, measure)]

    def _field(self, message_type: MessageType) -> tuple[str, Any]:
        """The type that holds the last field of the path, and that field."""
        inner = message_type.name
        for name, _ in self._steps:
            owner, field = inner, field_of(message_type, inner, name)
            inner = nested_type(field) or ""
        return owner, field

    def resolve(self, message_type: MessageType, wanted: tuple[str, ...]) -> list[Any]:
        """Configured values as this field would hold them. A name stands for one of the type's constants."""
        owner, field = self._field(message_type)
        constants = message_type.constants() | message_type.decoder.enums.get((owner, self._steps[-1][0]), {})
        if is_untyped(field):
            texts = [meaning for text in wanted for meaning in (text, *words(text), *comma_separated(text))]
            return [*texts, *(number for text in texts if (number := _number(text, {})) is not None)]
        if is_text(field):
            texts = [meaning for text in wanted for meaning in _text_meanings(text, constants)]
            return [constants[text] if isinstance(constants.get(text), str) else text for text in texts]
        numbers = []
        for text in (word for item in wanted for word in words(item) or [item]):
            if (number := _number(text, constants)) is None:
                known = ", ".join(name for name in constants if "." not in name) or "none"
                raise InputError(f"{message_type.name} has no constant '{text}'; it has {known}")
            numbers.append(number)
        return [ctypes.c_float(number).value for number in numbers] if primitive(field) == "float32" else numbers
