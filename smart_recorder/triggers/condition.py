"""Fires when an expression on the newest messages becomes true, as a whole or for an item of an array."""

import keyword
import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.options import Period, Seconds
from smart_recorder.core.type_names import LOG_TYPES, canonical_type
from smart_recorder.core.units import FOREVER, nanoseconds
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import TOPIC_INPUT, Firing, MultiTopicTrigger, Signal, inputs_of
from smart_recorder.triggers.expression.syntax import names_in, parse

if TYPE_CHECKING:
    from smart_recorder.triggers.expression.program import Program
    from smart_recorder.triggers.expression.signals import Compared

_MAX_LINE = 500
_MAX_REMEMBERED = 20_000  # above the most items that one message may have


@dataclass(slots=True)
class _Streak:
    """A time for which the condition has been true without a break."""

    due: int
    expires: int = FOREVER
    value: float = math.nan
    line: str = ""  # of a log, with which it began


@dataclass(kw_only=True)
class Condition(MultiTopicTrigger):
    when: str
    hold: Seconds = 0.0
    max_age: Period | None = None
    value: str | None = None
    for_each: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        self._check_keys()
        # For each input, the name of its message before the newest.
        self._previous = {name: "prev" if name == TOPIC_INPUT else f"prev.{name}" for name in inputs_of(self)}
        names = [*self._previous, "prev"]
        self._trees = {"when": parse(self.when, "when", ["item", *names] if self.for_each else names)}
        for key, text, needed in (
            ("for_each", self.for_each, names),
            ("key", self.key, ["item"]),
            ("value", self.value, []),
        ):
            if text:
                self._trees[key] = parse(text, key, needed)
        if TOPIC_INPUT not in names and any(TOPIC_INPUT in names_in(tree) for tree in self._trees.values()):
            raise InputError(
                f"'msg' is the message on 'topic', which is not set; the inputs are {', '.join(self._previous)}"
            )
        self._listing = names_in(self._trees["for_each"]) if self.for_each else set()
        self._has_old_items = False
        self._types: dict[str, MessageType] = {}
        self._program: Program | None = None
        self._messages: dict[str, Any] = {}
        self._times: dict[str, int] = {}
        self._streaks: OrderedDict[str, _Streak] = OrderedDict()  # by key; the one that was listed last is last
        self._pending: dict[str, _Streak] = {}  # those that have not fired yet, the first due first

    @property
    def uses_previous(self) -> bool:
        return any("prev" in names_in(tree) for tree in self._trees.values())

    def _check_keys(self) -> None:
        if not self.topic and not self.inputs:
            raise InputError("trigger condition needs 'topic' or 'inputs'")
        if self.key and not self.for_each:
            raise InputError("'key' tells the items of 'for_each' apart, so it needs 'for_each'")
        taken = {"prev", *[TOPIC_INPUT] * bool(self.topic), *["item"] * bool(self.for_each)}
        for name in self.inputs or ():
            if name in taken or keyword.iskeyword(name):
                raise InputError(f"in 'inputs', the name '{name}' has a meaning already; pick another")
            if not name.isidentifier() or name.startswith("_"):
                raise InputError(f"in 'inputs', {name!r} is no name; write, for example, {{cmd: /cmd_vel}}")

    def bind_input(self, name: str, message_type: MessageType) -> None:
        from smart_recorder.triggers.expression.program import Program  # late, since it needs numpy

        self._program, self._types[name] = None, message_type
        self._messages[name] = self._messages[self._previous[name]] = None
        self._times.pop(name, None)
        if len(self._types) == len(self._previous):
            types = {alias: self._types[name] for name, prev in self._previous.items() for alias in (name, prev)}
            self._program = Program(self._trees, types)

    def on_input(self, now: int, name: str, message: Any) -> list[Firing]:
        if not (program := self._take(now, name, message)):
            return []
        expires = min(self._times.values()) + nanoseconds(self.max_age) if self.max_age else FOREVER
        if not (self.for_each or self._streaks) and not program.holds_for(self._messages):  # the usual case
            return []
        true: dict[str, float] = {}
        false = []
        for key, scope in program.scopes(self._messages):
            if (streak := self._streaks.get(key)) and streak.expires < now:
                self._end(key)
            if now > expires or not program.holds(scope):
                false.append(key)
            elif key not in true:  # of several items with one key, any may be the true one
                has_fired = key in self._streaks and key not in self._pending
                true[key] = math.nan if has_fired else program.value(scope)
        for key in false:
            if key not in true:
                self._end(key)
        for key, value in true.items():
            self._prolong(key, now, expires, value)
        if self._has_old_items:
            self._has_old_items = False
            self._pending.clear()
        return list(self._fire(now)) if self._pending else []

    def on_time(self, now: int) -> Iterable[Firing]:
        """A state lasts until a message says otherwise, so `hold` also works on topics that report only changes."""
        return self._fire(now - 1) if self._pending else ()

    def expect_old_message(self, name: str) -> None:
        """The input's next message is a latched one from before the start, so the items that it lists are no news."""
        self._has_old_items |= name in self._listing

    def _take(self, now: int, name: str, message: Any) -> "Program | None":
        """Gives the program once every input has a message."""
        self._messages[self._previous[name]], self._messages[name] = self._messages.get(name), message
        self._times[name] = now
        return self._program if len(self._times) == len(self._previous) else None

    def _prolong(self, key: str, now: int, expires: int, value: float) -> None:
        if key not in self._streaks:
            self._streaks[key] = self._pending[key] = _Streak(now + nanoseconds(self.hold), line=self._log_line())
            if len(self._streaks) > _MAX_REMEMBERED:
                self._end(next(iter(self._streaks)))
        self._streaks.move_to_end(key)
        self._streaks[key].expires, self._streaks[key].value = expires, value

    def _log_line(self) -> str:
        logs = (self._messages[name] for name, kind in self._types.items() if canonical_type(kind.name) in LOG_TYPES)
        return next((str(log.msg)[:_MAX_LINE] for log in logs), "")

    def _end(self, key: str) -> None:
        self._streaks.pop(key, None)
        self._pending.pop(key, None)

    def _fire(self, until: int) -> Iterator[Firing]:
        while self._pending:
            key, streak = next(iter(self._pending.items()))
            if streak.due > until:
                break
            del self._pending[key]
            if streak.due <= streak.expires:
                yield Firing(self._describe(key, streak.line), time=streak.due, value=streak.value)

    def _describe(self, key: str, line: str = "") -> str:
        text = ": ".join(filter(None, (self.description, line))) or self.when
        return f"{key}: {text}" if self.for_each else text

    def input_signals(self, description: str) -> list[Signal]:
        """For the event with this description. A signal takes an input's name together with its message."""
        return [self._signal(number, description) for number in (self._program.compared if self._program else ())]

    def _signal(self, number: "Compared", description: str) -> Signal:
        fresh, topics = replace(self), inputs_of(self)
        fresh._program = self._program
        names = number.names | (self._listing if "item" in number.names else set())
        used = [name for name in topics if name in names] or list(topics)

        def measure(now: int, taken: tuple[str, Any]) -> float:
            fresh._take(now, *taken)
            if taken[0] in used and self._program:
                for key, scope in self._program.scopes(fresh._messages):
                    if not self.for_each or self._describe(key) == description:
                        return number.measure(scope)
            return math.nan

        return Signal(number.label, measure, number.threshold, topic=", ".join(topics[name] for name in used))
