"""All the expressions of one condition, compiled for the types of its topics."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from smart_recorder.core.errors import InputError
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.expression.compiler import Compiler
from smart_recorder.triggers.expression.signals import compared_numbers
from smart_recorder.triggers.expression.values import ITEMS_A_STEP, AbsentError, Scope, Value
from smart_recorder.triggers.ids import digest

MAX_ITEMS = 10_000
_LONGEST_KEY = 200


class Program:
    def __init__(self, trees: Mapping[str, ast.expr], types: Mapping[str, MessageType]) -> None:
        """`trees` has `when`, and may have `for_each`, `key` and `value`."""
        self._trees, self._types = trees, types
        compiler = Compiler(types)
        with _within("for_each"):
            self._items = compiler.add_item(trees["for_each"]) if "for_each" in trees else None
        with _within("when"):
            self._when = compiler.truth(trees["when"])
        with _within("key"):
            self._key = compiler.leaves(trees["key"]) if "key" in trees else None
        with _within("value"):
            self._value = compiler.number(trees["value"]) if "value" in trees else None
            if self._value and self._value.is_array:
                raise InputError(f"{ast.unparse(trees['value'])!r} is an array; wrap it in min() or max()")
        names = {"item", *(name.partition(".")[0] for name in types)}
        self.compared = compared_numbers(trees["when"], self._new_compiler, names)

    def _new_compiler(self) -> Compiler:
        compiler = Compiler(self._types)
        if self._items:
            compiler.add_item(self._trees["for_each"])
        return compiler

    def scopes(self, messages: dict[str, Any]) -> Iterator[tuple[str, Scope]]:
        """Each item's key, and the scope in which `item` is that item. Without `for_each` there is one, with no key.

        They share one count of steps.
        """
        scope = Scope(dict(messages))
        if not self._items:
            yield "", scope
            return
        items = _evaluate("for_each", self._items.get, scope, ())
        if len(items) > MAX_ITEMS:
            raise InputError(f"'for_each' gives {len(items)} items in one message; the limit is {MAX_ITEMS}")
        for position, item in enumerate(items):
            scope.names["item"] = item
            key = _evaluate("key", self._key_text, scope, None) if self._key else f"item {position}"
            if key is not None:
                yield key, scope

    def holds(self, scope: Scope) -> bool:
        return bool(_evaluate("when", self._when, scope, False))

    def holds_for(self, messages: dict[str, Any]) -> bool:
        """Without `for_each`."""
        return self.holds(Scope(dict(messages)))

    def value(self, scope: Scope) -> float:
        """By default the first number that `when` compares. NaN if there is none, which must not cost the event."""
        with suppress(InputError, TypeError):
            if self._value:
                return float(_evaluate("value", self._value.get, scope, math.nan))
            if self.compared:
                return self.compared[0].measure(scope)
        return math.nan

    def _key_text(self, scope: Scope) -> str:
        text = ", ".join([_as_text(leaf, scope) for leaf in self._key or ()])
        scope.spend(len(text) // ITEMS_A_STEP)
        return text if len(text) <= _LONGEST_KEY else f"{text[:_LONGEST_KEY]}... ({digest(text)})"


def compile_verdict(tree: ast.expr, message_type: MessageType) -> Callable[[Any, Any], bool | None]:
    """A lone `when`. The result takes a message and the one before it, and gives None where a value is absent."""
    with _within("when"):
        root = Compiler({"msg": message_type, "prev": message_type}).truth(tree)

    def verdict(message: Any, previous: Any) -> bool | None:
        found = _evaluate("when", root, Scope({"msg": message, "prev": previous}), None)
        return None if found is None else bool(found)

    return verdict


def _as_text(leaf: Value, scope: Scope) -> str:
    found = leaf.get(scope)
    if not isinstance(found, np.ndarray):
        return str(found)
    scope.spend(found.size // 4)
    return found.tobytes().hex() if found.dtype == np.uint8 else str(found.tolist())  # bytes are an id, such as a UUID


def _evaluate(key: str, get: Callable[[Scope], Any], scope: Scope, if_absent: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return get(scope)
    except AbsentError:
        return if_absent
    except InputError as error:
        raise InputError(f"in '{key}', {error}") from None


@contextmanager
def _within(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in '{key}', {error}") from None
