"""Fires on every message, at the message's own stamp."""

from dataclasses import dataclass
from typing import Any

from smart_recorder.core.options import Seconds, Topic, relative_topic
from smart_recorder.core.topics import DRIVE_EVENT_TOPIC
from smart_recorder.core.units import FOREVER, SECOND, nanoseconds, stamp_time
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Trigger
from smart_recorder.triggers.fields import FieldPath, first_number


@dataclass(kw_only=True)
class DriveEvent(Trigger):
    topic: Topic = relative_topic(DRIVE_EVENT_TOPIC)
    field: str | None = None  # the text that describes the event; by default `event` or `data`, if there is one
    backward_time: Seconds = 30.0
    forward_time: Seconds = 5.0

    def bind(self, message_type: MessageType) -> None:
        fields = message_type.fields(message_type.name)
        path = self.field or next((name for name in ("event", "data") if _is_plain(fields.get(name))), None)
        self._text = FieldPath(path) if path else None
        if self._text:
            self._text.check(message_type)

    def on_message(self, now: int, message: Any) -> Firing:
        values = self._text.values(message) if self._text else []
        stamp = _stamp(getattr(message, "header", message))
        return Firing(" ".join(map(str, values)), stamp=stamp, value=first_number(values))


def _stamp(header: Any) -> int | None:
    if hasattr(stamp := getattr(header, "stamp", None), "nanosec"):
        return stamp_time(stamp)
    seconds = getattr(header, "timestamp_sec", None)  # Apollo's header
    return nanoseconds(seconds) if isinstance(seconds, float) and 0 < seconds < FOREVER / SECOND else None


def _is_plain(field: Any) -> bool:
    return field is not None and field[0].name == "BASE"
