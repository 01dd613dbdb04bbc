"""Feeds messages and time to a set of triggers, and turns what fires into events."""

import math
import secrets
import zlib
from collections.abc import Callable, Iterable, Sequence

from smart_recorder.core import options
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Event, Message
from smart_recorder.core.redaction import HIDDEN, without_url_credentials
from smart_recorder.core.topics import absolute_topic
from smart_recorder.core.units import nanoseconds
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Trigger
from smart_recorder.triggers.ids import digest
from smart_recorder.triggers.registry import BUILT_IN
from smart_recorder.triggers.spec import TriggerSpec

_SHORTEST_SECRET = 4  # hiding shorter values would garble the text around them
_NO_FIELD = "no message so far has had the field"


class TriggerEngine:
    """A trigger that raises is noted in `faults`, and the others go on. Steady time is time plus `offset`.

    Events get the same ids again only from the same `origin` and the same messages. With no origin they never do.
    """

    def __init__(self, specs: Sequence[TriggerSpec], *, max_backward_time: float, origin: str = "") -> None:
        self._origin = origin or secrets.token_hex(16)
        self._checksum = 0
        self.triggers = [spec.build() for spec in specs if spec.settings.enabled]
        self._timed = list(filter(_is_timed, self.triggers))
        self.topics: set[str] = {trigger.topic for trigger in self.triggers if trigger.topic}
        self.faults: dict[str, str] = {}
        self._working: set[str] = set()
        self._awaited: dict[str, set[str]] = {}  # by trigger: the undeclared JSON fields that no message has had yet
        self._reach = nanoseconds(max_backward_time)
        self._bound: dict[str, tuple[Channel, MessageType | None, list[Trigger]]] = {}
        self._last_fired: dict[int, int] = {}
        self._due: dict[str, int] = {}
        self._start: int | None = None
        self._fired = 0

    @property
    def watches_time(self) -> bool:
        return bool(self._timed)

    def unseen(self) -> list[Trigger]:
        """The triggers whose topic has not appeared."""
        return [trigger for trigger in self.triggers if trigger.topic and trigger.topic not in self._bound]

    def note_gap(self, topic: str) -> None:
        for trigger in self.triggers:
            if trigger.topic == absolute_topic(topic):
                trigger.on_gap()

    def broken(self) -> list[str]:
        """The triggers that have failed, and never once got through a message."""
        return sorted(self.faults.keys() - self._working)

    def advance(self, time: int, offset: int = 0) -> list[Event]:
        now = time + offset
        if self._start is None:
            self._start = now
        return [event for t in self._timed for event in self._run(t, now, offset, type(t).on_time)]

    def feed(self, message: Message, offset: int = 0, waited: int = 0) -> list[Event]:
        """A message that `waited` in transport counts as that much earlier, for the triggers that watch no clock."""
        events = self.advance(message.time, offset)
        self._checksum = zlib.crc32(message.data, self._checksum)
        message_type, triggers = self.bind(message.channel)
        content = None
        if message_type:
            try:
                content = message_type.decode(message.data)
            except ValueError as error:
                self.faults |= {t.name: f"skipped a message on {t.topic}: {error}" for t in triggers if t.needs_content}
        arrived, topic = message.time + offset, message.channel.topic
        due = self._due[topic] = max(arrived - waited, self._due.get(topic, self._start or 0)) if waited else arrived

        def deliver(trigger: Trigger, now: int) -> list[Firing | None]:
            firing = trigger.on_message(now, content)
            if trigger.name not in self._awaited or self._has_its_fields(trigger, content) or firing:
                self._working.add(trigger.name)
            return [firing]

        for trigger in triggers:
            if content is not None or not trigger.needs_content:
                events += self._run(trigger, arrived if _is_timed(trigger) else due, offset, deliver)
        return events

    def bind(self, channel: Channel) -> tuple[MessageType | None, list[Trigger]]:
        """Fits the channel's triggers to its type."""
        topic = absolute_topic(channel.topic)
        bound = self._bound.get(topic)
        if bound is None or (bound[0] is not channel and _layout(bound[0]) != _layout(channel)):
            message_type, triggers = None, []
            for trigger in (trigger for trigger in self.triggers if trigger.topic == topic):
                try:
                    if trigger.needs_content:
                        message_type = message_type or MessageType(channel)
                        message_type.assumed = set()
                        trigger.bind(message_type)
                        self._awaited.pop(trigger.name, None)
                        if message_type.assumed:
                            self._awaited[trigger.name] = message_type.assumed
                    if bound and trigger not in bound[2]:  # it did not fit before, as when a definition comes late
                        self.faults.pop(trigger.name, None)
                    triggers.append(trigger)
                except Exception as error:
                    self.faults[trigger.name] = _describe(error, trigger)
            bound = self._bound[topic] = channel, message_type, triggers
        return bound[1:]

    def _has_its_fields(self, trigger: Trigger, content: object) -> bool:
        """Without a schema, only the messages can show that a field's name is misspelled."""
        from smart_recorder.messages.decoders.json import keys_in

        awaited = self._awaited[trigger.name]
        awaited.difference_update(keys_in(content))
        if awaited:
            self.faults[trigger.name] = f"{_NO_FIELD} '{min(awaited)}' on {trigger.topic}"
            return False
        del self._awaited[trigger.name]
        if self.faults.get(trigger.name, "").startswith(_NO_FIELD):
            del self.faults[trigger.name]
        return True

    def _run(
        self, trigger: Trigger, now: int, offset: int, call: Callable[[Trigger, int], Iterable[Firing | None]]
    ) -> list[Event]:
        try:
            return [
                event
                for firing in call(trigger, now)
                if firing and (event := self._event(trigger, firing, now, offset))
            ]
        except Exception as error:
            self.faults[trigger.name] = _describe(error, trigger)
            return []

    def _event(self, trigger: Trigger, firing: Firing, now: int, offset: int) -> Event | None:
        moment = now if firing.time is None else int(firing.time)
        last = self._last_fired.get(id(trigger))
        if last is not None and moment - last < nanoseconds(trigger.cooldown):
            return None
        self._last_fired[id(trigger)] = moment
        if firing.stamp is not None and max(self._start or 0, now - self._reach) <= firing.stamp + offset <= now:
            moment = int(firing.stamp) + offset
        time = moment - offset
        begin, end = time - nanoseconds(trigger.backward_time), time + nanoseconds(trigger.forward_time)
        description = trigger.description or str(firing.description)
        self._fired += 1
        content = trigger.name, description, time, begin, end, trigger.priority
        value = float(firing.value) if firing.value is not None and math.isfinite(firing.value) else None
        event_id = digest(self._origin, self._checksum, self._fired, content)
        return Event(event_id, *content, value=value, keep=trigger.large_topics_kept)


def _layout(channel: Channel) -> tuple[str, str, str]:
    return channel.canonical_type, channel.serialization, channel.definition


def _is_timed(trigger: Trigger) -> bool:
    return type(trigger).on_time is not Trigger.on_time


def _describe(error: Exception, trigger: Trigger) -> str:
    """Faults are logged and recorded, so they must not quote the keys of a user's own class."""
    text = str(error) if isinstance(error, InputError) else f"raised {type(error).__name__}: {error}"
    if type(trigger) in BUILT_IN.values():
        return text
    for field in options.option_names(trigger).values():
        value = None if field.name in Trigger.__dataclass_fields__ else getattr(trigger, field.name, None)
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, str) and len(item) >= _SHORTEST_SECRET:
                text = text.replace(item, HIDDEN)
    return without_url_credentials(text)
