"""Fills dataclasses from YAML nodes, with errors that name the file, the line and the fix."""

import dataclasses
import difflib
import math
import re
import types
import typing
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NewType, TypeVar

import yaml

from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import absolute_topic

T = TypeVar("T")

Size = NewType("Size", int)
Topic = NewType("Topic", str)


@dataclasses.dataclass(frozen=True)
class Range:
    low: float
    high: float


NOT_EMPTY = object()
Texts = Annotated[tuple[str, ...], NOT_EMPTY]

_YEAR = 365 * 86400
Seconds = Annotated[float, Range(0, _YEAR)]
Period = Annotated[float, Range(0.001, _YEAR)]

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_TOPIC = re.compile(r"(/[A-Za-z_]\w*)+", re.ASCII)


def error_at(node: yaml.Node, cause: str) -> InputError:
    mark = node.start_mark
    return InputError(f"{mark.name}, line {mark.line + 1}: {cause}" if mark else cause)


def nearest(word: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(word, list(valid), n=1, cutoff=0)[0]


def is_null(node: yaml.Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def entries(node: yaml.Node, what: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """A mapping's key and value nodes by key, with `<<` merged in."""
    if is_null(node):
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise error_at(node, f"{what} must be a mapping of keys to values")
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        name = _text(key, "a key")
        if name == "<<":
            for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = entries(base, "'<<'") | merged
        elif name in own:
            raise error_at(key, f"'{name}' is given twice; keep one")
        else:
            own[name] = key, value
    return merged | own


def option_names(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    """A trailing underscore lets a Python keyword, such as `from`, be a key."""
    return {field.name.rstrip("_"): field for field in dataclasses.fields(kind) if field.init}


def fill(kind: type[T], node: yaml.Node, what: str, *, ignore: Iterable[str] = ()) -> T:
    """A dataclass whose `__post_init__` raises InputError gets the mapping's line added to it."""
    known, hints = option_names(kind), typing.get_type_hints(kind, include_extras=True)
    values = {}
    for name, (key, value) in entries(node, what).items():
        if name in known:
            values[known[name].name] = convert(hints[known[name].name], value, f"'{name}'")
        elif name not in ignore:
            raise error_at(key, f"unknown key '{name}' in {what}; the nearest is '{nearest(name, [*known, *ignore])}'")
    for name, field in known.items():
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise error_at(node, f"{what} needs '{name}'")
    try:
        return kind(**values)
    except (InputError, ValueError) as error:
        raise error_at(node, str(error)) from None


def convert(hint: Any, node: yaml.Node, what: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        value, limit = convert(arguments[0], node, what), arguments[1]
        if limit is NOT_EMPTY and not value:
            raise error_at(node, f"{what} cannot be {'0' if value == 0 else 'empty'}")
        if isinstance(limit, Range) and not limit.low <= value <= limit.high:
            raise error_at(node, f"{what} is {node.value}, but must be from {limit.low:.12g} to {limit.high:.12g}")
        return value
    if origin in (types.UnionType, typing.Union):
        return _convert_union(arguments, node, what)
    if origin in (tuple, list):  # one item needs no brackets
        items = [] if is_null(node) else node.value if isinstance(node, yaml.SequenceNode) else [node]
        return origin(convert(arguments[0], item, what) for item in items)
    if hasattr(hint, "from_yaml"):
        return hint.from_yaml(node)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return fill(hint, node, what)
    if origin is Literal:
        if (text := _text(node, what)) not in arguments:
            raise error_at(node, f"{what} is '{text}', but must be one of {', '.join(arguments)}")
        return text
    if hint not in _SCALARS:
        raise error_at(node, f"{what} has the type {hint}, which a config cannot give")
    parse, expected = _SCALARS[hint]
    try:
        return parse("" if is_null(node) and hint is str else _text(node, what))
    except (ValueError, KeyError):
        raise error_at(node, f"{what} is {node.value!r}, but must be {expected}") from None


def _convert_union(hints: tuple[Any, ...], node: yaml.Node, what: str) -> Any:
    if type(None) in hints and is_null(node):
        return None
    errors = []
    for hint in hints:
        if hint is not type(None):
            try:
                return convert(hint, node, what)
            except InputError as error:
                errors.append(error)
    raise errors[0]


def _text(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise error_at(node, f"{what} must be a single value, not a list or mapping")
    return str(node.value)


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError
    return value


def _size(text: str) -> int:
    found = re.fullmatch(r"([\d_.]+)\s*([a-z]*)", text.strip().lower())
    if not found:
        raise ValueError
    return round(_number(found[1]) * _UNITS[found[2]])


def _topic(text: str) -> str:
    if not _TOPIC.fullmatch(name := absolute_topic(text.strip().removesuffix("/"))):
        raise ValueError
    return name


_SCALARS: dict[Any, tuple[Any, str]] = {
    str: (str, "text"),
    int: (int, "a whole number"),
    float: (_number, "a number such as 2.5, with no unit"),
    bool: (lambda text: BOOLEANS[text.lower()], "true or false"),
    Size: (_size, "a size such as 500MB or 2GiB"),
    Topic: (_topic, "a topic name such as /odom"),
}


def plain(value: Any) -> Any:
    """The YAML value from which `convert` would give `value` again."""
    if hasattr(value, "to_yaml"):
        return value.to_yaml()
    if dataclasses.is_dataclass(value):
        return {name: plain(getattr(value, field.name)) for name, field in option_names(value).items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value
