"""Fires when a topic stops. For a glob, the engine runs a copy on each topic that matches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from smart_recorder.core.options import Period, TopicGlob
from smart_recorder.core.topics import NAMESPACE, matches
from smart_recorder.core.units import SECOND, nanoseconds
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Signal, Trigger

_STREAM_MESSAGES, _STREAM_TIME = 10, 2 * SECOND  # the least that tells a stream from a state that changes


def glob_covers(pattern: str, topic: str) -> bool:
    """Topics that speak only when something happens, ours among them, are left out unless the glob names them."""
    occasional = f"{NAMESPACE}/", "/_action/", "/_service_event", "/parameter_events", "/rosout"
    return matches(topic, (pattern,)) and not any(part in topic and part not in pattern for part in occasional)


@dataclass(kw_only=True)
class Silence(Trigger):
    needs_content = False

    topic: TopicGlob = field()
    timeout: Period = 1.0

    def __post_init__(self) -> None:
        self._deadline: int | None = None
        self._has_gap = False
        self._is_stream = True
        self._unbroken_since = self._unbroken_messages = 0

    def await_stream(self) -> None:
        """Makes it fire only once the topic has streamed, for a latched one that may only hold a state."""
        self._is_stream = False

    def on_message(self, now: int, message: Any) -> None:
        if not self._is_stream:
            if self._deadline is None:
                self._unbroken_since, self._unbroken_messages = now, 0
            self._unbroken_messages += 1
            self._is_stream = self._unbroken_messages >= _STREAM_MESSAGES and now - self._unbroken_since >= _STREAM_TIME
        self._deadline = now + nanoseconds(self.timeout)

    def on_gap(self) -> None:
        self._has_gap = True

    def on_time(self, now: int) -> Iterator[Firing]:
        if self._has_gap and self._deadline is not None:  # a message may have come unseen, so the wait starts again
            self._deadline = now + nanoseconds(self.timeout)
        self._has_gap = False
        if self._deadline is not None and now > self._deadline:
            deadline, self._deadline = self._deadline, None
            if self._is_stream:
                yield Firing(f"no message on {self.topic} for {self.timeout:g} s", time=deadline, value=self.timeout)

    def watched_signals(self, message_type: MessageType) -> list[Signal]:
        last: int | None = None

        def measure(now: int, _: Any) -> float:
            nonlocal last
            before, last = last, now
            return math.nan if before is None else (now - before) / SECOND

        return [Signal("seconds since the last message", measure, self.timeout)]
