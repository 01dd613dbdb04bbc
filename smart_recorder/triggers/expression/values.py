"""The values of an expression, and how one from JSON is held to the kind that its place needs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from smart_recorder.core.errors import InputError
from smart_recorder.messages.definitions import MessageType

MAX_STEPS = 200_000
ITEMS_A_STEP = 200  # what numpy does in about the time of one step in Python


class _Plain(str):
    """Equal only to itself, since a JSON or protobuf type may be named `text` too."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other


NUMBER: str = _Plain("number")
TEXT: str = _Plain("text")
UNTYPED = ""  # a JSON value that no schema describes


@dataclass
class Scope:
    names: dict[str, Any]
    steps: int = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise InputError(f"it needs more than {MAX_STEPS} steps for one message; use whole arrays, not loops")


class Value(NamedTuple):
    kind: str  # NUMBER, TEXT, UNTYPED, or the name of a message type
    is_array: bool
    get: Callable[[Scope], Any]
    is_single: bool = False  # it holds a float32 field's value, and is compared at that precision
    enum: Mapping[str, Any] | None = None  # the constants of its own enum, which win over others of the same name
    origin: MessageType | None = None  # the type of the message that it is a part of


class AbsentError(Exception):
    """There is no previous message, or no such item."""


class UnsetError(AbsentError):
    """The message lacks a field or a key. The other side of an `or`, and the other items of a loop, still count."""


def present(value: Any) -> Any:
    if value is None:
        raise UnsetError
    return value


def conformed(value: Value, kind: str, label: str, *, is_array: bool | None) -> Value:
    """A JSON value, checked as each message comes. With `is_array` None, it may be an array of numbers or one."""

    def checked(found: Any, *classes: type) -> Any:
        if not isinstance(present(found), classes):
            needed = "an array" if classes == (list,) else kind
            raise InputError(f"{label!r} has the value {str(found)[:40]!r}, where {needed} is needed")
        return found

    def number(found: Any) -> Any:
        """No integer may outgrow numpy's."""
        if -(2**63) <= checked(found, int, float) < 2**64 or isinstance(found, float):
            return found
        return float(str(found))

    def get(scope: Scope) -> Any:
        found = value.get(scope)
        if not is_array and (is_array is not None or not isinstance(found, list)):
            return number(found) if kind == NUMBER else checked(found, str) if kind == TEXT else found
        scope.spend(len(checked(found, list)) // ITEMS_A_STEP)
        if kind == NUMBER:
            return np.array([math.nan if item is None else number(item) for item in found])
        return ["" if item is None else checked(item, str) for item in found] if kind == TEXT else found

    return Value(kind, bool(is_array), get, origin=value.origin)
