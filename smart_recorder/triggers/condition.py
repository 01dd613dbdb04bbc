"""Fires when an expression on the message becomes true."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from smart_recorder.core.options import Seconds, Topic
from smart_recorder.core.units import nanoseconds
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Signal, Trigger
from smart_recorder.triggers.expression.syntax import parse


@dataclass(kw_only=True)
class Condition(Trigger):
    topic: Topic = field()
    when: str
    hold: Seconds = 0.0

    def __post_init__(self) -> None:
        self._tree = parse(self.when)
        self._was_true = False
        self._due: int | None = None

    def bind(self, message_type: MessageType) -> None:
        from smart_recorder.triggers.expression.compiler import compile_condition  # late, since it needs numpy

        self._holds = compile_condition(self._tree, message_type)
        self._previous = None

    def on_message(self, now: int, message: Any) -> Firing | None:
        previous, self._previous = self._previous, message
        is_true = self._holds(message, previous)
        if is_true != self._was_true:
            self._was_true, self._due = is_true, now + nanoseconds(self.hold) if is_true else None
        return self._fire() if self._due is not None and now >= self._due else None

    def on_time(self, now: int) -> Iterator[Firing]:
        """A state lasts until a message says otherwise, so `hold` also works on topics that report only changes."""
        if self._due is not None and now > self._due:
            yield self._fire()

    def _fire(self) -> Firing:
        due, self._due = self._due, None
        return Firing(self.when, time=due)

    def watched_signals(self, message_type: MessageType) -> list[Signal]:
        from smart_recorder.triggers.expression.signals import compared_signals

        return compared_signals(self._tree, message_type)
