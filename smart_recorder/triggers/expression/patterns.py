"""The regular expressions of `matches`.

Python's own matcher backtracks, so a pattern such as (a+)+b can take years. Here `re` only parses the pattern and tests
single characters. The search follows all paths at once, as in Thompson's construction, and reads each character once.
"""

import importlib
import re
import sys
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from smart_recorder.core.errors import InputError

_parser = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_compiler = importlib.import_module("re._compiler" if sys.version_info >= (3, 11) else "sre_compile")

MAX_PARTS = 5000
_MAX_REMEMBERED = 100_000  # states in all the known moves together
_CHARACTERS_A_STEP = 4
_FOUND = 0


class _State(NamedTuple):
    """It tests a character, or a place between two characters, or nothing."""

    following: list[int]
    character: Callable[[str], Any] | None = None
    place: Callable[[str, int], Any] | None = None


def _longest_literal(parts: Any) -> str:
    runs = groupby(parts, lambda part: part[0] is _parser.LITERAL)
    return max(("".join(chr(code) for _, code in run) for is_literal, run in runs if is_literal), key=len, default="")


class Pattern:
    """`required` is a text that each match holds."""

    def __init__(self, text: str) -> None:
        self._states = [_State([])]
        self._parts = self._remembered = 0
        self._moves: dict[tuple[frozenset[int], str, str], frozenset[int] | None] = {}
        try:
            parsed = _parser.parse(text.replace("\b", r"\b"))  # without an r before the quotes, \b is a backspace
            self._start = self._sequence(parsed, parsed.state.flags, _FOUND)
            self.required = "" if parsed.state.flags & re.IGNORECASE else _longest_literal(parsed)
        except (re.error, OverflowError, RecursionError) as error:
            hint = "; it is found anywhere in the text, so it needs no * at its start" * text.startswith("*")
            raise InputError(f"the pattern is not a regular expression ({error}){hint}") from None

    def is_in(self, text: str, spend: Callable[[int], None]) -> bool:
        """`spend` is told of the work, in steps."""
        spend(len(text) // _CHARACTERS_A_STEP)
        states: frozenset[int] = frozenset()
        before = ""
        for character in (*text, ""):
            key = states, before, character
            if key not in self._moves:
                self._learn(key, spend)
            if (reached := self._moves[key]) is None:
                return True
            states = reached
            before = "a" if character.isalnum() or character == "_" else "\n" if character == "\n" else " "
        return False

    def _learn(self, key: tuple[frozenset[int], str, str], spend: Callable[[int], None]) -> None:
        """Notes which states follow one character, or None if the pattern ends before it."""
        states, before, character = key
        pending, seen, reached = [self._start, *states], set[int](), set[int]()
        while pending:
            if (number := pending.pop()) not in seen:
                seen.add(number)
                state = self._states[number]
                if state.character:
                    reached.update(state.following if state.character(character) else ())
                elif not state.place or state.place(before + character, len(before)):
                    pending += state.following
        spend(2 + len(seen) // _CHARACTERS_A_STEP)
        self._remembered += len(reached) + 10
        if self._remembered > _MAX_REMEMBERED:
            self._moves, self._remembered = {}, 0
        self._moves[key] = None if _FOUND in seen else frozenset(reached)

    def _add(self, state: _State) -> int:
        self._states.append(state)
        return len(self._states) - 1

    def _sequence(self, parts: Any, flags: int, then: int) -> int:
        """The state from which these parts lead to the state `then`."""
        self._parts += len(parts) or 1
        if self._parts > MAX_PARTS:
            raise InputError(f"the pattern has more than {MAX_PARTS} parts once its repeats are written out")
        for operation, detail in reversed(list(parts)):
            then = self._part(operation, detail, flags, then)
        return then

    def _part(self, operation: Any, detail: Any, flags: int, then: int) -> int:
        if operation.name in ("LITERAL", "NOT_LITERAL", "ANY", "IN", "AT"):
            test = _compiler.compile(_parser.SubPattern(_parser.State(), [(operation, detail)]), flags).match
            if operation.name != "AT":
                return self._add(_State([then], character=test))
            if detail.name == "AT_END":  # `re` would take any line break for the last one, since it sees no further
                test = re.compile("$" if flags & re.MULTILINE else r"\Z", flags).match
            return self._add(_State([then], place=test))
        if operation.name == "BRANCH":
            return self._add(_State([self._sequence(branch, flags, then) for branch in detail[1]]))
        if operation.name == "SUBPATTERN":
            _, added, removed, parts = detail
            return self._sequence(parts, (flags | added) & ~removed, then)
        if operation.name not in ("MAX_REPEAT", "MIN_REPEAT"):
            raise InputError("a pattern cannot look ahead or behind, refer back to a group, or be possessive")
        least, most, parts = detail
        if most == _parser.MAXREPEAT:
            start = self._add(_State([then]))
            self._states[start].following.append(self._sequence(parts, flags, start))
        else:
            start = then
            for _ in range(most - least):
                start = self._add(_State([then, self._sequence(parts, flags, start)]))
        for _ in range(least):
            start = self._sequence(parts, flags, start)
        return start
