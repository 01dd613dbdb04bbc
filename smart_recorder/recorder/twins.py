"""Gives each event once when several computers of a vehicle run the same trigger.

Each fires by itself, so none depends on another. The one that started first publishes at once. The others wait a
moment, and drop their event if its twin has come by then.
"""

import json
import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from smart_recorder.config.public import public_triggers
from smart_recorder.config.schema import Config
from smart_recorder.core.model import Event, campaign_trigger
from smart_recorder.core.units import SECOND, nanoseconds
from smart_recorder.triggers.ids import digest
from smart_recorder.triggers.regular_interval import RegularInterval

TURN = 2.0  # seconds that a node waits for each one ahead of it
_SILENT_AFTER = 3.0
_TOLERANCE = SECOND  # between the times at which two computers see one thing
_MAX_KEPT = 1000


class Host(NamedTuple):
    """What a trigger node says of itself. `triggers` has a digest of each trigger's settings, by its name."""

    started: int
    name: str
    triggers: dict[str, str]

    def is_older_than(self, other: "Host") -> bool:
        return (self.started, self.name) < (other.started, other.name)

    def to_text(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_text(cls, text: str) -> "Host | None":
        try:
            values = json.loads(text)
            return cls(int(values["started"]), str(values["name"]), dict(values["triggers"]))
        except (ValueError, LookupError, TypeError, OverflowError):
            return None


class _Heard(NamedTuple):
    trigger: str
    time: int
    clock_lag: int  # how far its sender's clock is behind ours


class Twins:
    """`now` is on the monotonic clock."""

    def __init__(self, started: int, name: str) -> None:
        self.host = Host(started, name, {})
        self._others: dict[str, tuple[Host, float]] = {}
        self._tolerances: dict[str, int] = {}
        self._configured = -math.inf
        self._held: deque[tuple[Event, float]] = deque(maxlen=_MAX_KEPT)
        self._heard: deque[_Heard] = deque(maxlen=_MAX_KEPT)
        self._sent: deque[str] = deque(maxlen=_MAX_KEPT)

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    @property
    def host_count(self) -> int:
        return len(self._others) + 1

    def configure(self, config: Config, now: float) -> None:
        self._configured = now
        digests: dict[str, str] = {}
        for spec, public in zip(config.triggers, public_triggers(config), strict=True):
            trigger = spec.settings
            if trigger.enabled:
                digests[trigger.name] = digest(digests.get(trigger.name), public)
                # Two computers need not be in step with these.
                rest = max(trigger.cooldown, trigger.period if isinstance(trigger, RegularInterval) else 0)
                self._tolerances[trigger.name] = max(_TOLERANCE, nanoseconds(rest))
        self.host = self.host._replace(triggers=digests)

    def hear_host(self, host: Host, now: float) -> None:
        if host.name != self.host.name:
            self._others[host.name] = host, now

    def hear_event(self, event: Event, clock_lag: int) -> None:
        trigger = campaign_trigger(event.campaign, event.trigger)
        if trigger in self.host.triggers and event.id not in self._sent:
            self._heard.append(_Heard(trigger, event.time, clock_lag))

    def hold(self, events: Iterable[Event], now: float) -> None:
        self._held.extend((event, now) for event in events)

    def take_due(self, now: float, *, unheard: int = 0, is_last: bool = False) -> list[Event]:
        """Returns the events that this node is to publish now. `unheard` nodes are there, but have not spoken yet."""
        self._drop_twins()
        due = []
        waiting = []
        for event, since in self._held:
            if is_last or now - since >= TURN * (self._count_ahead(event.trigger, now) + unheard):
                due.append(event)
            else:
                waiting.append((event, since))
        self._held = deque(waiting, maxlen=_MAX_KEPT)
        self._sent.extend(event.id for event in due)
        return due

    def _count_ahead(self, trigger: str, now: float) -> int:
        is_new = now - self._configured < _SILENT_AFTER  # the others may be taking over the same trigger
        others = self._others.values() if is_new else self._sharing(trigger)
        return len([host for host, heard in others if host.is_older_than(self.host) and now - heard < _SILENT_AFTER])

    def _sharing(self, trigger: str) -> list[tuple[Host, float]]:
        own = self.host.triggers.get(trigger)
        return [other for other in self._others.values() if own and other[0].triggers.get(trigger) == own]

    def _drop_twins(self) -> None:
        """An event that was heard stands for one of ours at most, so that two in quick succession stay two."""
        for held in list(self._held):
            event = held[0]
            if not self._sharing(event.trigger):
                continue
            twins = [
                heard
                for heard in self._heard
                if heard.trigger == event.trigger and _distance(event, heard) < self._tolerances[event.trigger]
            ]
            if twins:
                self._heard.remove(min(twins, key=lambda heard: _distance(event, heard)))
                self._held.remove(held)


def _distance(event: Event, heard: _Heard) -> int:
    """An event's time is by its computer's clock, unless it is a stamp that both have read."""
    apart = event.time - heard.time
    return min(abs(apart), abs(apart - heard.clock_lag))
