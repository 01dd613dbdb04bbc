"""The triggers of a live node, which a reload can change."""

import copy
from collections.abc import Sequence
from typing import Any

from smart_recorder.clips.latched import LatchedStore, holds_one_message, is_carried
from smart_recorder.core.model import Event, Message
from smart_recorder.triggers.base import Trigger
from smart_recorder.triggers.engine import LIVE_PATIENCE, TriggerEngine
from smart_recorder.triggers.spec import TriggerSpec

_COST_FIELDS = "keep", "max_per_day", "probability", "priority"  # they decide no firing


class TriggerSet:
    """Those that a reload adds get an engine of their own, so they start afresh while the others go on untouched."""

    def __init__(self, specs: Sequence[TriggerSpec], max_backward_time: float) -> None:
        self._max_backward_time = max_backward_time
        self._running: list[tuple[TriggerSpec, Trigger, TriggerEngine]] = []
        self._engines: list[TriggerEngine] = []
        self._unstarted: list[TriggerEngine] = []
        self._latched = LatchedStore()  # DDS does not send them again for a new trigger
        self._paused: set[str] = set()  # the topics of which `_latched` may hold a paused message
        self.reconfigure(specs)

    @property
    def topics(self) -> set[str]:
        return {topic for engine in self._engines for topic in engine.topics}

    @property
    def faults(self) -> dict[str, str]:
        return {name: fault for engine in self._engines for name, fault in engine.faults.items()}

    @property
    def watches_time(self) -> bool:
        return any(engine.watches_time for engine in self._engines)

    @property
    def latched(self) -> list[Message]:
        return self._latched.messages()

    def watches(self, topic: str) -> bool:
        return any(engine.watches(topic) for engine in self._engines)

    def unseen(self, published: set[str]) -> list[tuple[Trigger, str]]:
        return [found for engine in self._engines for found in engine.unseen(published)]

    def note_gap(self, topic: str) -> None:
        for engine in self._engines:
            engine.note_gap(topic)

    def reconfigure(self, specs: Sequence[TriggerSpec]) -> list[Event]:
        """Gives the last events of the triggers that end."""
        new = [spec for spec in specs if spec.settings.enabled]
        events, running, self._running = [], self._running, []
        for spec, trigger, engine in running:
            same = next((n for n, other in enumerate(new) if _firing_keys(other) == _firing_keys(spec)), None)
            if same is None:
                events += engine.remove(trigger)
            else:
                engine.adjust(trigger, {name: getattr(new[same].settings, name) for name in _COST_FIELDS})
                self._running.append((new.pop(same), trigger, engine))
        engine = TriggerEngine(new, max_backward_time=self._max_backward_time, patience=LIVE_PATIENCE, isolation="live")
        self._running += [(spec, trigger, engine) for spec, trigger in zip(new, engine.triggers, strict=True)]
        self._engines = [engine for engine in (*self._engines, engine) if engine.triggers]
        self._unstarted.append(engine)
        latched, self._latched = self._latched.messages(), LatchedStore()
        for message in latched:
            if self.watches(message.channel.topic):
                self._latched.add(message)
        return events

    def feed(self, message: Message, offset: int = 0, is_paused: bool = False) -> list[Event]:
        events = self._start(message.time, offset)
        if is_carried(message.channel):
            self._latched.add(message)
            if is_paused:
                self._paused.add(message.channel.topic)
            elif holds_one_message(message.channel):
                self._paused.discard(message.channel.topic)
        for engine in self._engines:
            events += engine.feed(message, offset, is_paused)
        return events

    def advance(self, time: int, offset: int = 0) -> list[Event]:
        return self._start(time, offset) + [event for engine in self._engines for event in engine.advance(time, offset)]

    def finish(self) -> list[Event]:
        return [event for engine in self._engines for event in engine.finish()]

    def _start(self, time: int, offset: int) -> list[Event]:
        events = []
        while self._unstarted:
            engine = self._unstarted.pop()
            for message in self._latched.copies(time):
                events += engine.feed(message, offset, message.channel.topic in self._paused)
        return events


def _firing_keys(spec: TriggerSpec) -> dict[str, Any]:
    settings = copy.copy(spec.settings)
    for name in _COST_FIELDS:
        setattr(settings, name, getattr(Trigger, name))
    return spec._replace(settings=settings).to_yaml()
