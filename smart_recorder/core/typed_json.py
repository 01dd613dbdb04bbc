"""Fills dataclasses from parsed JSON. Unknown keys are ignored, so that a fleet can mix versions."""

import dataclasses
import json
import types
import typing
from functools import cache
from typing import Any, TypeVar, cast

from smart_recorder.core.errors import DamageError

T = TypeVar("T")


def from_json(kind: type[T], value: object) -> T:
    """Raises DamageError, naming the key, if a value is missing or has the wrong type."""
    return cast(T, _convert(kind, value, "it"))


def load_json(kind: type[T], text: str | bytes) -> T:
    """Parses the text first, which raises ValueError if it is not JSON."""
    return from_json(kind, json.loads(text))


def _convert(hint: Any, value: Any, name: str) -> Any:
    if type(value) is hint:
        return value
    origin, arguments = _parts(hint)
    if origin in (types.UnionType, typing.Union):  # only `X | None`
        return None if value is None else _convert(arguments[0], value, name)
    if origin in (list, tuple) and isinstance(value, list):  # only `tuple[X, ...]`
        return origin(_convert(arguments[0], item, f"an item of {name}") for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item, f"'{key}'") for key, item in value.items()}
    if dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return _fill(hint, value)
    if hint is float and type(value) is int:
        return value
    raise DamageError(f"{name} has the wrong type")


def _fill(kind: Any, values: dict[str, Any]) -> Any:
    known = {}
    for name, hint, is_required in _fields(kind):
        if name in values:
            value = values[name]
            known[name] = value if type(value) is hint else _convert(hint, value, f"'{name}'")
        elif is_required:
            raise DamageError(f"'{name}' is missing")
    return kind(**known)


@cache
def _parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(hint), typing.get_args(hint)


@cache
def _fields(kind: Any) -> list[tuple[str, Any, bool]]:
    hints = typing.get_type_hints(kind)
    return [
        (field.name, hints[field.name], field.default is field.default_factory is dataclasses.MISSING)
        for field in dataclasses.fields(kind)
    ]
