"""Fills dataclasses from YAML nodes, with errors that name the file, the line and the fix."""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NewType, TypeVar

import yaml

from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import suggestion
from smart_recorder.core.topics import ABSOLUTE_NAME, RelativeName, absolute_topic, is_glob

T = TypeVar("T")

Size = NewType("Size", int)
Topic = NewType("Topic", str)
TopicGlob = NewType("TopicGlob", Topic)


@dataclasses.dataclass(frozen=True)
class Range:
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class NeedsUnit:
    """A size above 0 and below this, typed with no unit, is taken for a mistake."""

    below: int


@dataclasses.dataclass(frozen=True)
class ReadBy:
    """A value with a reader of its own, which takes the node and what to call it in errors."""

    read: Callable[[yaml.Node, str], Any]


class StatedSize(int):
    """A size that remembers its file and line, for checks that come after loading."""

    place = ""


class UnknownKeyError(InputError):
    key = ""


NOT_A_KEY = {"is_key": False}  # the metadata of a field that no config file holds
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
NOTHING_WORDS = {"none", "nil", "false", "no", "off", "~"}  # people type these for null, or mean them as text
_WITHOUT_HASHES = "'when'", "'type'", "'field'"  # after these, a # can only begin a comment
_HASH_IN_TEXT = re.compile(r" #(?:[^\s#]| \d+[ \t]*(?:[\r\n\0]|$))")  # as in "dock #3" and "dock # 3"


def error_at(node: yaml.Node, cause: str) -> InputError:
    return InputError(_place(node) + cause)


def _place(node: yaml.Node) -> str:
    mark = node.start_mark
    return f"{mark.name}, line {mark.line + 1}: " if mark else ""


def words(text: str) -> list[str]:
    """The parts between commas, semicolons and spaces."""
    return re.findall(r"[^\s,;]+", text)


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def items(node: yaml.Node, what: str) -> list[yaml.Node]:
    """Returns the items of a list. One item needs no brackets."""
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    is_folded = isinstance(node, yaml.ScalarNode) and node.start_mark and node.end_mark.line > node.start_mark.line
    if is_folded and node.value.startswith("-"):  # YAML joins such lines into one text
        raise error_at(node, f"in {what}, put a space after each dash, or write the list in [brackets]")
    return [] if is_null(node) else [node]


def is_null(node: yaml.Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def entries(node: yaml.Node, what: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """A mapping's key and value nodes by key, with `<<` merged in."""
    if is_null(node):
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise error_at(node, f"{what} must be a mapping of keys to values{_missing_space(node)}")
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
    keys = (field for field in dataclasses.fields(kind) if field.init and field.metadata != NOT_A_KEY)
    return {field.name.rstrip("_"): field for field in keys}


def fill(kind: type[T], node: yaml.Node, what: str, *, ignore: Iterable[str] = ()) -> T:
    """A dataclass whose `__post_init__` raises InputError gets the mapping's line added to it."""
    known, hints = option_names(kind), typing.get_type_hints(kind, include_extras=True)
    values = {}
    for name, (key, value) in entries(node, what).items():
        if name in known and known[name].default is None and hints[known[name].name] is str and is_null(value):
            continue  # a user's class may leave `| None` out
        if name in known:
            values[known[name].name] = convert(hints[known[name].name], value, f"'{name}'")
        elif name not in ignore:
            raise _unknown_key(key, value, what, [*known, *ignore])
    for name, field in known.items():
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise error_at(node, f"{what} needs '{name}'")
    try:
        return kind(**values)
    except (InputError, ValueError) as error:
        raise error_at(node, str(error)) from None


def _unknown_key(key: yaml.Node, value: yaml.Node, what: str, known: list[str]) -> UnknownKeyError:
    name, separator, _ = re.split(r"([:=]|$)", key.value, maxsplit=1)[:3]  # what follows may be a secret
    if separator and name.strip() in known:
        cause = f"in {what}, put a colon and a space after '{name.strip()}'"
    else:
        cause = f"unknown key '{name}' in {what}; {suggestion(name, known)}"
        if is_null(value) and value.start_mark and value.start_mark.index == key.end_mark.index:
            cause += "; if it belongs to the value before it, put that value in [brackets] or quotes"
    error = UnknownKeyError(_place(key) + cause)
    error.key = "" if separator else name
    return error


def _missing_space(node: yaml.Node) -> str:
    text = node.value if isinstance(node, yaml.ScalarNode) else ""
    if re.match(r"-\S", text):
        return "; put a space after the dash"
    return "; put a space after the colon" if re.match(r"\w+:\S", text) else ""


def convert(hint: Any, node: yaml.Node, what: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _convert_annotated(arguments[0], list(arguments[1:]), node, what)
    if origin in (types.UnionType, typing.Union):
        return _convert_union(arguments, node, what)
    if origin in (tuple, list):
        return origin(_convert_list(arguments[0], node, what))
    if origin is dict and arguments[:1] == (str,):
        return {name: convert(arguments[1], value, f"'{name}'") for name, (_, value) in entries(node, what).items()}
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
        value = parse(_whole_text(node, what) if hint is str else _text(node, what))
    except (ValueError, KeyError, OverflowError):
        raise error_at(node, f"{what} is {node.value!r}, but must be {expected}") from None
    if hint is Size:
        value = StatedSize(value)
        value.place = _place(node)
    return value


def _convert_annotated(hint: Any, rules: list[Any], node: yaml.Node, what: str) -> Any:
    reader = next((rule for rule in rules if isinstance(rule, ReadBy)), None)
    value: Any = reader.read(node, what) if reader else convert(hint, node, what)
    if typing.get_origin(hint) is tuple:
        value = tuple(value)
    for rule in rules:
        if rule is NOT_EMPTY and not value:
            raise error_at(node, f"{what} cannot be {'0' if value == 0 else 'empty'}")
        if isinstance(rule, NeedsUnit) and 0 < value < rule.below and _lacks_unit(node):
            raise error_at(node, f"{what} is {node.value}, which means bytes; {_unit_advice(node)}")
        if isinstance(rule, Range) and not rule.low <= value <= rule.high:
            raise error_at(node, f"{what} is {node.value}, but must be {_range_advice(rule, value, node)}")
    return value


def _range_advice(limits: Range, value: float, node: yaml.Node) -> str:
    if not isinstance(value, StatedSize):
        return f"from {limits.low:.12g} to {limits.high:.12g}"
    low, high = formatting.size(int(limits.low)), formatting.size(int(limits.high))
    if value > limits.high:
        return f"from {low} to {high}"
    return f"at least {low}; {_unit_advice(node)}" if value and _lacks_unit(node) else f"at least {low}"


def _lacks_unit(node: yaml.Node) -> bool:
    return not node.value.strip()[-1].isalpha()


def _unit_advice(node: yaml.Node) -> str:
    return f"add a unit, as in {node.value}MB or {node.value}GB"


def _convert_list(hint: Any, node: yaml.Node, what: str) -> list[Any]:
    """Numbers and topics hold no comma or space. Text may, so it is split only if typed with no quotes or brackets."""
    values = []
    for item in items(node, what):
        parts = []
        if isinstance(item, yaml.ScalarNode) and hint in (int, float, bool, Topic):
            if hint is float and re.fullmatch(r"-?\d+,\d+", item.value):
                raise error_at(item, f"{what} is {item.value}; write a decimal point, or a space after the comma")
            parts = words(item.value)
        elif isinstance(item, yaml.ScalarNode) and hint is str and item is node and not item.style:
            parts = comma_separated(item.value)
        nodes: list[yaml.Node] = [yaml.ScalarNode(item.tag, part, item.start_mark, item.end_mark) for part in parts]
        values += [convert(hint, part, what) for part in nodes or [item]]
    return values


def _convert_union(hints: tuple[Any, ...], node: yaml.Node, what: str) -> Any:
    if type(None) in hints and (str in hints or Topic in hints):
        check_not_nothing(node, what)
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


def check_not_nothing(node: yaml.Node, what: str) -> None:
    """Refuses a word such as None where both nothing and a name of that spelling could be meant."""
    if _is_unquoted(node) and node.value.lower() in NOTHING_WORDS:
        raise error_at(node, f"{what} is {node.value}; write null for none, or put it in quotes if it is meant as text")


def bare_text(node: yaml.Node, what: str) -> str:
    """Reads a value in which neither a # nor the word null can be meant as text."""
    return "" if is_null(node) else _text(node, what)


def _whole_text(node: yaml.Node, what: str) -> str:
    if _is_unquoted(node) and is_null(node) and node.value:
        raise error_at(
            node, f"{what} is {node.value}; write '' for no text, or put it in quotes if it is meant as text"
        )
    _check_not_cut(node, what)
    return bare_text(node, what)


def _check_not_cut(node: yaml.Node, what: str) -> None:
    end = node.end_mark
    if _is_unquoted(node) and what not in _WITHOUT_HASHES and _HASH_IN_TEXT.match(end.buffer or "", end.pointer or 0):
        raise error_at(node, f"YAML ends {what} at the '#'; put the text in quotes, or two spaces before a comment")


def _is_unquoted(node: yaml.Node) -> bool:
    """Whether it is a single value that was typed with no quotes."""
    return isinstance(node, yaml.ScalarNode) and bool(node.start_mark) and not node.style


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
    if not ABSOLUTE_NAME.fullmatch(name := absolute_topic(text.strip().removesuffix("/"))):
        raise ValueError
    return name if text.strip().startswith("/") else RelativeName(name)


def _topic_glob(text: str) -> str:
    if not is_glob(name := text.strip().removesuffix("/")):
        return _topic(text)
    _topic(re.sub(r"[*?]|\[!?[\w-]+\]", "x", name))
    return name if name.startswith(("/", "*")) else RelativeName(absolute_topic(name))


def relative_topic(name: str) -> Topic:
    """For a default that follows the robot's namespace."""
    return Topic(RelativeName(absolute_topic(name)))


def resolve_topic(name: str, namespace: str, remaps: Mapping[str, str]) -> Topic:
    resolved = namespace + name if isinstance(name, RelativeName) else name
    return Topic(remaps.get(resolved, resolved))


_SCALARS: dict[Any, tuple[Any, str]] = {
    str: (str, "text"),
    int: (int, "a whole number"),
    float: (_number, "a number such as 2.5, with no unit"),
    bool: (lambda text: BOOLEANS[text.lower()], "true or false"),
    Size: (_size, "a size such as 500MB or 2GiB"),
    Topic: (_topic, "a topic name such as /odom"),
    TopicGlob: (_topic_glob, "a topic name such as /odom, or a glob such as /camera/*"),
}


def plain(value: Any) -> Any:
    """The YAML value from which `convert` would give `value` again."""
    if hasattr(value, "to_yaml"):
        return value.to_yaml()
    if dataclasses.is_dataclass(value):
        return {name: plain(getattr(value, field.name)) for name, field in option_names(value).items()}
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, StatedSize):
        return int(value)
    if isinstance(value, RelativeName):
        return value.removeprefix("/")
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def as_node(value: Any) -> yaml.Node:
    """Makes a node of a plain value, for `fill` and `convert`."""
    node: yaml.Node = yaml.representer.SafeRepresenter().represent_data(value)
    return node
