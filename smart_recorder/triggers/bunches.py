"""Gives messages that were held back, and then came in a bunch, the times at which they were due.

While DDS repairs a loss it holds back all that follows, often for seconds, and then hands it over at once. That shows
in a message's delay, which is its time minus its publish time or its stamp: the delay leaps up, and then falls again.
Only changes of the delay count, so the sender's clock may be wrong, or run at another rate.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from smart_recorder.core.model import Message
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.hyperframe.cdr import sensor_time

JITTER = SECOND // 10  # a smaller change of the delay means nothing

_SETTLE_TIME = SECOND // 4  # a bunch is over when its delay has stopped falling for this long
_PROGRESS = SECOND // 100
_RUSH = 20  # messages that come this many times faster than they were sent are still of the bunch
_LONGEST_FIRST_WAIT = 10 * SECOND
_SHORTEST_FIRST_BUNCH = 4
_MAX_HELD = 50_000
_PUBLISH_TIME, _STAMP = _CLOCKS = range(2)

Timed = tuple[int, Message]


class _Arrival(NamedTuple):
    time: int
    delays: tuple[int, int]  # by each clock; 0 where it is missing
    message: Message


class Retimer:
    """For one topic. Messages keep their order, and none gets a later time than that of its arrival."""

    def __init__(self, start: int) -> None:
        self.due = start  # that of the last message given out; no later one gets an earlier time
        self._last: _Arrival | None = None
        self._quiet_since = start  # before the last message
        self._bunch: list[_Arrival] = []
        self._lowest, self._deadline = (0, 0), 0

    def complete_until(self, now: int, patience: int) -> int:
        """The time up to which no more messages are expected. A topic is waited for until it is quiet for long."""
        return self.due if self._bunch or (self._last and now - self._last.time < patience) else now

    def is_occasional(self, patience: int) -> bool:
        """Whether its last message came alone after a long quiet, so that there is no reason to expect another."""
        return not self._bunch and self._last is not None and self._last.time - self._quiet_since >= patience

    def add(self, message: Message, now: int) -> list[Timed]:
        """The messages whose times are now settled."""
        published, stamp = message.publish_time, sensor_time(message.channel, message.data)
        delays = message.time - published if published > 0 else 0, message.time - stamp if stamp else 0
        arrival, settled = _Arrival(now, delays, message), []
        if self._bunch and (now > self._deadline or _is_later(arrival, self._bunch[-1])):
            settled = self._settle()
        if self._bunch:
            return self._extend(arrival)
        if self._last is None or _is_later(arrival, self._last):
            self._bunch, self._lowest, self._deadline = [arrival], delays, now + _SETTLE_TIME
        else:
            self._quiet_since, self._last, self.due = self.due, arrival, max(now, self.due)
            settled.append((self.due, message))
        return settled

    def advance(self, now: int) -> list[Timed]:
        return self._settle() if self._bunch and now > self._deadline else []

    def _extend(self, arrival: _Arrival) -> list[Timed]:
        is_rushed = any(_is_rushed(self._bunch[-1], arrival, clock) for clock in _CLOCKS)
        self._bunch.append(arrival)
        if any(arrival.delays[clock] < self._lowest[clock] - _PROGRESS for clock in _CLOCKS):
            self._lowest, self._deadline = arrival.delays, arrival.time + _SETTLE_TIME
        goes_on = is_rushed or (self._last and _is_later(arrival, self._last))
        return [] if goes_on and len(self._bunch) < _MAX_HELD else self._settle()

    def _settle(self) -> list[Timed]:
        waits = self._waits(_PUBLISH_TIME) or self._waits(_STAMP) or [0] * len(self._bunch)
        settled = []
        for arrival, wait in zip(self._bunch, waits, strict=True):
            self._quiet_since, self.due = self.due, max(self.due, arrival.time - max(wait, 0))
            settled.append((self.due, arrival.message))
        self._last, self._bunch = self._bunch[-1], []
        return settled

    def _waits(self, clock: int) -> list[int]:
        """How long each was held back. Empty unless this clock shows that they were."""
        bunch, before = self._bunch, self._last
        delays = [arrival.delays[clock] for arrival in bunch]
        sent = [arrival.time - delay for arrival, delay in zip(bunch, delays, strict=True)]
        has_caught_up = delays[0] - delays[-1] > JITTER  # as it would not, had the sender's clock been set back
        if any(later < earlier - JITTER for earlier, later in pairwise(sent)):  # publishers with different clocks
            return []
        if before is None:
            is_bunch = has_caught_up and len(bunch) >= _SHORTEST_FIRST_BUNCH
            return [min(delay - delays[-1], _LONGEST_FIRST_WAIT) for delay in delays] if is_bunch else []
        usual = before.delays[clock]
        begin = before.time - usual
        has_our_clock = clock == _PUBLISH_TIME and abs(usual) <= JITTER and len(before.message.channel.qos) <= 1
        if delays[0] - usual <= JITTER or min(sent[0], sent[-1]) <= begin:
            return []
        if not has_caught_up and not (has_our_clock and len(bunch) == 1):
            return []
        # The usual delay drifts if the sender's clock runs at another rate, as that of a simulation does.
        ends_on_time = len(bunch) > 1 and not _is_rushed(bunch[-2], bunch[-1], clock)
        change = delays[-1] - usual
        drift = change if change < 0 or (ends_on_time and change > JITTER) else 0
        return [
            delay - usual - drift * (time - begin) // (sent[-1] - begin)
            for delay, time in zip(delays, sent, strict=True)
        ]


def retimed(messages: Iterable[Message]) -> Iterator[Timed]:
    """Those of one topic."""
    retimer = Retimer(-FOREVER)
    for message in messages:
        yield from retimer.add(message, message.time)
    yield from retimer.advance(FOREVER)


def _is_later(arrival: _Arrival, other: _Arrival) -> bool:
    return arrival.delays[0] - other.delays[0] > JITTER or arrival.delays[1] - other.delays[1] > JITTER


def _is_rushed(earlier: _Arrival, later: _Arrival, clock: int) -> bool:
    return earlier.delays[clock] - later.delays[clock] > _RUSH * (later.time - earlier.time)
