"""Fires when a mode goes from one value straight to another."""

from dataclasses import dataclass
from typing import Any

from smart_recorder.core.options import Texts, Topic, relative_topic
from smart_recorder.core.topics import CHASSIS_TOPIC
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Signal, Trigger
from smart_recorder.triggers.fields import FieldPath, first_number


@dataclass(kw_only=True)
class EmergencyMode(Trigger):
    topic: Topic = relative_topic(CHASSIS_TOPIC)
    field: str = "driving_mode"
    from_: Texts = ("1",)
    to: Texts = ("4",)

    def __post_init__(self) -> None:
        self._path = FieldPath(self.field)
        self._previous: Any = None

    def bind(self, message_type: MessageType) -> None:
        self._path.check(message_type)
        self._sources = self._path.resolve(message_type, self.from_)
        self._targets = self._path.resolve(message_type, self.to)

    def on_message(self, now: int, message: Any) -> Firing | None:
        before, mode = self._previous, next(iter(self._path.values(message)), None)
        self._previous = mode
        if mode != before and before in self._sources and mode in self._targets:
            return Firing(f"{self.field} went from {before} to {mode}", value=first_number([mode]))
        return None

    def watched_signals(self, message_type: MessageType) -> list[Signal]:
        return self._path.signals(message_type)
