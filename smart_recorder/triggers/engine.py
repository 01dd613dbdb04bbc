"""Feeds messages and time to a set of triggers, and turns what fires into events."""

import math
import secrets
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from smart_recorder.core.model import Channel, Event, Message
from smart_recorder.core.options import Topic
from smart_recorder.core.topics import absolute_topic, is_glob
from smart_recorder.core.units import FOREVER, SECOND, nanoseconds
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Trigger, inputs_of
from smart_recorder.triggers.condition import Condition
from smart_recorder.triggers.ids import digest
from smart_recorder.triggers.isolated import IsolatedLane, can_isolate
from smart_recorder.triggers.lane import Lane, Outcome
from smart_recorder.triggers.silence import Silence, glob_covers
from smart_recorder.triggers.spec import TriggerSpec
from smart_recorder.triggers.watched import WatchedTopic

LIVE_PATIENCE, OFFLINE_PATIENCE = 4.0, 10.0  # by default, Fast DDS notices a lost message within 3 s

_TICK = SECOND // 20


class TriggerEngine:
    """A trigger that raises is noted in `faults`, and the others go on. Steady time is time plus `offset`.

    With a `patience`, messages that come in a bunch count at the times when they were due, and a trigger waits for so
    many seconds for a topic that has gone quiet. Events may then come late, and the last ones come from `finish`.

    Events get the same ids again only from the same `origin` and the same messages. With no origin they never do.

    With an `isolation`, each trigger of a user runs in a process of its own until `finish` or `close`. Live, its events
    come when they are ready. Offline they all come from `finish`, so that their ids do not depend on its speed.
    """

    def __init__(
        self,
        specs: Sequence[TriggerSpec],
        *,
        max_backward_time: float,
        origin: str = "",
        patience: float = 0.0,
        isolation: Literal["live", "offline"] | None = None,
    ) -> None:
        self._origin = origin or secrets.token_hex(16)
        self._checksum = 0
        self.triggers = [spec.build() for spec in specs if spec.settings.enabled]
        self.topics: set[str] = set()  # those that match a glob are added as they are bound
        self.faults: dict[str, str] = {}
        self.accepts: Callable[[Trigger, int], bool] = lambda *_: True  # whether a firing at that time counts
        self._outcome = Outcome(self._fire, self.faults, set())
        self._reach, self._patience = nanoseconds(max_backward_time), nanoseconds(patience)
        self._globs = [trigger for trigger in self.triggers if _has_glob(trigger)]
        self._originals: dict[int, Trigger] = {}  # for each copy that watches one topic of a glob
        self._lanes: list[Lane] = []
        self._waiting: list[Lane] = []  # those that need to be told of the time
        self._blind: set[Lane] = set()
        self._isolation = isolation
        self._isolated: list[IsolatedLane] = []
        for trigger in self.triggers:
            if not _has_glob(trigger):
                self._add_lane(trigger)
        self._watched: dict[str, WatchedTopic] = {}
        self._last_fired: dict[int, int] = {}
        self._events: list[Event] = []
        self._start: int | None = None
        self._now = self._advanced_to = self._next_tick = -FOREVER
        self._offset = self._fired = 0

    @property
    def watches_time(self) -> bool:
        return bool(self._waiting or self._globs or self._isolated)

    def watches(self, topic: str) -> bool:
        return topic in self.topics or any(_covers(trigger, topic) for trigger in self._globs)

    def unseen(self, published: set[str]) -> list[tuple[Trigger, str]]:
        """Like `absent`, but a topic that has ever appeared is present too."""
        return self.absent(published | self._watched.keys())

    def absent(self, present: set[str]) -> list[tuple[Trigger, str]]:
        """Each topic or glob that is not among these topics, with its trigger."""
        return [
            (trigger, topic)
            for trigger in self.triggers
            for topic in dict.fromkeys(inputs_of(trigger).values())
            if not (any(_covers(trigger, name) for name in present) if _has_glob(trigger) else topic in present)
        ]

    def needs_content(self, topic: str) -> bool:
        """Whether a trigger needs more than the times of this topic's messages. It must have been bound."""
        return topic in self._watched and self._watched[topic].is_decoded

    def note_gap(self, topic: str) -> None:
        """Messages that were sent before the next message or `advance` may be missing."""
        self._blind.update(lane for lane in self._lanes if absolute_topic(topic) in lane.topics)

    def broken(self) -> list[str]:
        """The triggers that have failed, and never once got through a message."""
        return sorted(self.faults.keys() - self._outcome.working)

    def cut_off(self) -> list[str]:
        """Names the triggers that hung or ran away."""
        return [lane.trigger.name for lane in self._isolated if lane.cut_off]

    def advance(self, time: int, offset: int = 0) -> list[Event]:
        before, self._advanced_to = self._advanced_to, self._set_time(time, offset)
        if self._advanced_to == before:  # a simulation is paused, so no bunch would ever come to its end
            self._settle(FOREVER)
        self._tick(self._patience)
        return self._take_events()

    def finish(self) -> list[Event]:
        """Stops waiting for late messages."""
        if self._start is not None:
            self._settle(FOREVER)
            self._tick(patience=0)
        for lane in self._isolated:
            lane.finish()
        return self._take_events()

    def close(self) -> None:
        for lane in self._isolated:
            lane.close()

    def feed(self, message: Message, offset: int = 0, is_paused: bool = False) -> list[Event]:
        """A paused message counts like any other, but no event or fault quotes it."""
        now = self._set_time(message.time, offset)
        if now >= self._next_tick:
            self._tick(self._patience)
        self._checksum = zlib.crc32(message.data, self._checksum)
        watched = self._watched.get(message.channel.topic) or self._watch(message.channel)
        if is_paused:
            watched.paused.add(id(message))
        if self._patience:
            for due, settled in watched.retimer.add(message, now):
                watched.deliver(settled, due)
        else:
            watched.deliver(message, now)
            for lane in watched.lanes:
                lane.advance(now)
        return self._take_events()

    def remove(self, trigger: Trigger) -> list[Event]:
        """Ends one of the `triggers`, and gives the events that it was still waiting to be sure of."""
        ended = self._lanes_of(trigger)
        for lane in ended:
            lane.advance(self._now)
            if isinstance(lane, IsolatedLane):
                lane.finish()
                self._isolated.remove(lane)
            self._originals.pop(id(lane.trigger), None)
            for watched in self._watched.values():
                watched.remove(lane)
        self._lanes, self._waiting = ([x for x in lanes if x not in ended] for lanes in (self._lanes, self._waiting))
        self.triggers, self._globs = ([t for t in ts if t is not trigger] for ts in (self.triggers, self._globs))
        self.topics = {topic for lane in self._lanes for topic in lane.topics}
        self.faults.pop(trigger.name, None)
        return self._take_events()

    def adjust(self, trigger: Trigger, values: dict[str, object]) -> None:
        """Sets fields of one of the `triggers` while it runs."""
        for running in (trigger, *(lane.trigger for lane in self._lanes_of(trigger))):
            for name, value in values.items():
                setattr(running, name, value)

    def bind(self, channel: Channel) -> tuple[MessageType | None, list[Trigger]]:
        """Fits the channel's triggers to its type."""
        watched = self._watch(channel)
        watched.bind(channel)
        return watched.message_type, [lane.trigger for lane in watched.lanes]

    def _lanes_of(self, trigger: Trigger) -> list[Lane]:
        return [lane for lane in self._lanes if self._originals.get(id(lane.trigger), lane.trigger) is trigger]

    def _watch(self, channel: Channel) -> WatchedTopic:
        topic = absolute_topic(channel.topic)
        if topic not in self._watched:
            is_state = 0 < channel.latched_publishers == len(channel.qos)  # such a topic may be meant to go quiet
            for trigger in self._globs:
                if _covers(trigger, topic) and not channel.is_static_tf:
                    copy = replace(trigger, topic=Topic(topic))
                    if is_state and isinstance(copy, Silence):
                        copy.await_stream()
                    self._originals[id(copy)] = trigger
                    self._add_lane(copy)
            lanes = [lane for lane in self._lanes if topic in lane.topics]
            self._watched[topic] = WatchedTopic(topic, lanes, self.faults)
            if self._start is not None:
                self._watched[topic].begin(self._start, self._start - self._offset)
        return self._watched[topic]

    def _add_lane(self, trigger: Trigger) -> None:
        if self._isolation and can_isolate(trigger) and not isinstance(trigger, Silence):
            self._isolated.append(IsolatedLane(trigger, self._outcome, is_live=self._isolation == "live"))
            lane: Lane = self._isolated[-1]
        else:
            lane = Lane(trigger, self._outcome)
        self.topics.update(lane.topics)
        self._lanes.append(lane)
        if lane.is_timed or len(lane.topics) > 1:
            self._waiting.append(lane)

    def _set_time(self, time: int, offset: int) -> int:
        self._now, self._offset = time + offset, offset
        if self._start is None:
            self._start = self._now
            for watched in self._watched.values():
                watched.begin(self._start, time)
        while self._blind:
            self._blind.pop().blind_until = self._now
        return self._now

    def _settle(self, now: int) -> None:
        for watched in self._watched.values():
            for due, message in watched.retimer.advance(now):
                watched.deliver(message, due)

    def _tick(self, patience: int) -> None:
        now = self._now
        if patience:
            self._next_tick = now + _TICK
            self._settle(now)
        for lane in self._waiting:
            until = now
            for topic in lane.topics if patience else ():
                retimer = self._watched[topic].retimer if topic in self._watched else None
                if retimer and (isinstance(lane.trigger, Silence) or not retimer.is_occasional(patience)):
                    until = min(until, retimer.complete_until(now, patience))
            lane.advance(until)

    def _take_events(self) -> list[Event]:
        for lane in self._isolated if self._isolation == "live" else ():
            lane.collect()
        events, self._events = self._events, []
        return events

    def _fire(self, trigger: Trigger, firing: Firing, now: int) -> None:
        if event := self._event(trigger, firing, now, self._offset):
            self._events.append(event)

    def _event(self, trigger: Trigger, firing: Firing, now: int, offset: int) -> Event | None:
        moment = now if firing.time is None else int(firing.time)
        if not self.accepts(trigger, moment - offset):
            return None
        owner = id(self._originals.get(id(trigger), trigger))
        last = self._last_fired.get(owner)
        if last is not None and abs(moment - last) < nanoseconds(trigger.cooldown):
            return None
        self._last_fired[owner] = moment
        if firing.stamp is not None and max(self._start or 0, now - self._reach) <= firing.stamp + offset <= now:
            moment = int(firing.stamp) + offset
        time = moment - offset
        begin, end = time - nanoseconds(trigger.backward_time), time + nanoseconds(trigger.forward_time)
        description = str(firing.description)
        if trigger.description and not isinstance(trigger, Condition):  # a condition adds its item to that text
            description = f"{trigger.topic}: " * (id(trigger) in self._originals) + trigger.description
        self._fired += 1
        content = trigger.name, description, time, begin, end, trigger.priority
        value = float(firing.value) if firing.value is not None and math.isfinite(firing.value) else None
        event_id = digest(self._origin, self._checksum, self._fired, content)
        return Event(event_id, *content, value=value, keep=trigger.keep)


def _has_glob(trigger: Trigger) -> bool:
    return isinstance(trigger, Silence) and is_glob(trigger.topic)


def _covers(trigger: Trigger, topic: str) -> bool:
    return glob_covers(trigger.topic or "", topic)
