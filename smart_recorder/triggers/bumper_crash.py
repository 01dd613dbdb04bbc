"""Fires when a bumper becomes pressed. Some robots report only changes, so a first message can fire."""

from dataclasses import dataclass
from typing import Any

from smart_recorder.core.model import PRIORITY_CRITICAL
from smart_recorder.core.options import Seconds, Texts, Topic, relative_topic, words
from smart_recorder.core.topics import CHASSIS_TOPIC
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Priority, Signal, Trigger
from smart_recorder.triggers.fields import FieldPath


@dataclass(kw_only=True)
class BumperCrash(Trigger):
    topic: Topic = relative_topic(CHASSIS_TOPIC)
    field: Texts = ("front_bumper", "back_bumper")
    pressed: Texts = ("2",)
    backward_time: Seconds = 60.0
    forward_time: Seconds = 30.0
    priority: Priority = PRIORITY_CRITICAL

    def __post_init__(self) -> None:
        self._paths = [FieldPath(path) for item in self.field for path in words(item) or [item]]
        self._held: set[str] = set()

    def bind(self, message_type: MessageType) -> None:
        for path in self._paths:
            path.check(message_type)
        self._pressed = {path: path.resolve(message_type, self.pressed) for path in self._paths}

    def on_message(self, now: int, message: Any) -> Firing | None:
        held = {p.path for p, pressed in self._pressed.items() if any(value in pressed for value in p.values(message))}
        new, self._held = held - self._held, held
        return Firing(f"{' and '.join(sorted(new))} pressed", value=len(held)) if new else None

    def watched_signals(self, message_type: MessageType) -> list[Signal]:
        return [signal for path in self._paths for signal in path.signals(message_type)]
