"""What every decoder gives, and the limits on what it takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import singledispatch
from typing import Any, NamedTuple

from smart_recorder.core.errors import InputError

MAX_SIZE = 4 * 2**20
MAX_DEPTH = 64
MAX_TYPES = 2000
MAX_FIELDS = 20_000


class Schema(NamedTuple):
    """Binary data is held as `data.decode(errors="surrogateescape")`."""

    name: str
    encoding: str
    text: str


class Node(IntEnum):
    """A field is (BASE, (primitive, bound)), (NAME, type) or (ARRAY or SEQUENCE, (field, length)), as in rosbags."""

    BASE = 1
    NAME = 2
    ARRAY = 3
    SEQUENCE = 4


Field = tuple[Node, Any]
ANY: Field = (Node.BASE, ("any", 0))  # a JSON value of which the schema says nothing


def base(primitive: str, bound: int = 0) -> Field:
    return Node.BASE, (primitive, bound)


def nested_type(field: Any) -> str | None:
    """The message type of a field, or of its items if it is an array. None for a primitive type."""
    kind, detail = field
    if kind.name in ("ARRAY", "SEQUENCE"):
        return nested_type(detail[0])
    return str(detail) if kind.name == "NAME" else None


class Decoder(ABC):
    """`types` has the fields of the type `name`, and of each type that it uses."""

    is_typed = True  # whether a decoded value always has its field's type

    def __init__(self, name: str) -> None:
        self.name = name
        self.types: dict[str, dict[str, Field]] = {}
        self.constants: dict[str, Any] = {}
        self.enums: dict[tuple[str, str], dict[str, Any]] = {}  # by type and field: the constants meant for that field
        self.map_entries: set[str] = set()  # the types, with `key` and `value`, whose arrays stand for maps
        self.open_types: set[str] = set()  # the types whose messages may have fields that are not declared

    @abstractmethod
    def decode(self, data: bytes) -> Any:
        """Raises ValueError if `data` is not a message of this type."""

    @abstractmethod
    def fits(self, data: bytes) -> bool:
        """Whether `data` is exactly one message of this type."""


@singledispatch
def read_any_field(message: Any, name: str) -> Any:
    """An encoding whose fields are no plain attributes registers its classes here."""
    return getattr(message, name)


class PlainMessage:
    """A decoded message whose fields are plain attributes."""


def read_field(message: Any, name: str) -> Any:
    """A field of a decoded message, in the shape that `Decoder.types` gives for it. None if the message lacks it."""
    # Dispatching would cost several times as much as the read.
    return getattr(message, name) if isinstance(message, PlainMessage) else read_any_field(message, name)


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"it has more than {limit} {what}, which is the limit")


def innermost_first(roots: Iterable[str], uses: Callable[[str], Iterable[str]], *, may_recur: bool) -> list[str]:
    """The roots and all that they use, each after what it uses. Holds them to the limits on depth and number."""
    heights: dict[str, int] = {}
    path: list[str] = []

    def visit(name: str) -> int:
        if name in path:
            if not may_recur:
                raise InputError(f"{name} contains itself")
            return 0
        check_limit(len(path) + heights.get(name, 1), MAX_DEPTH, "levels of nesting")
        if name not in heights:
            check_limit(len(heights) + 1, MAX_TYPES, "types")
            path.append(name)
            heights[name] = 1 + max(map(visit, uses(name)), default=0)
            path.pop()
        return heights[name]

    for root in roots:
        visit(root)
    return list(heights)
