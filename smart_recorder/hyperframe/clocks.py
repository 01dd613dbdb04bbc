"""Estimates each sensor's clock against the host's.

Delivery only ever adds delay, so the truth is the line under the least delayed messages: the lower convex hull.
"""

import statistics
from collections import deque
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Message
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.hyperframe.cdr import leading_times, sensor_time
from smart_recorder.hyperframe.records import Record, RecordType

_BINS = 300  # of a second each; also how long an estimate lasts, since drift changes with temperature
_MIN_BINS = 8
_STEP_BINS = 3
_MIN_STEP, _EARLY_STEP = SECOND // 200, SECOND // 5
_MAX_TRACKED = 2000
_FEW_MESSAGES = 16  # below this, numpy costs more than it saves


class Clock(NamedTuple):
    """From host time `since` on, host time = stamp + offset + drift * (stamp - sensor_time), less the jitter."""

    since: int
    sensor_time: int
    offset: int
    drift: float
    jitter: int
    samples: int
    span: int

    def correct(self, stamp: int) -> int:
        return stamp + self.offset + round(self.drift * (stamp - self.sensor_time))

    @property
    def is_synchronised(self) -> bool:
        """As by PTP, or by stamping with the host's clock: no more offset than a delay, and no drift beyond doubt."""
        doubt = 60 * self.jitter / self.samples / max(self.span, 1) + 20_000 / max(self.span, 1)
        return -SECOND // 200 < self.offset < SECOND // 4 and abs(self.drift) < max(2e-6, doubt)


class _Bin(NamedTuple):
    """The least delayed message of a second, and the sums for the mean delay."""

    opened: int
    stamp: int
    delay: int
    excess: int
    samples: int


def _fit(bins: Sequence[_Bin], since: int) -> Clock:
    origin, drift = bins[-1], 0.0
    if len(bins) < _MIN_BINS or origin.stamp <= bins[0].stamp:
        offset = min(item.delay for item in bins)
    else:
        hull: list[tuple[int, int]] = []
        for x, y in sorted((item.stamp - origin.stamp, item.delay) for item in bins):
            while len(hull) > 1 and (hull[-1][0] - hull[-2][0]) * (y - hull[-2][1]) <= (hull[-1][1] - hull[-2][1]) * (
                x - hull[-2][0]
            ):
                hull.pop()
            hull.append((x, y))
        middle = (hull[0][0] + hull[-1][0]) / 2
        right = next(number for number, (x, _) in enumerate(hull) if x > middle)
        (x0, y0), (x1, y1) = hull[right - 1 : right + 1]
        drift = (y1 - y0) / (x1 - x0)
        offset = y0 - round(drift * x0)
    samples = sum(item.samples for item in bins)
    above = (item.excess + item.samples * (item.delay - offset - drift * (item.stamp - origin.stamp)) for item in bins)
    return Clock(since, origin.stamp, offset, drift, round(sum(above) / samples), samples, origin.stamp - bins[0].stamp)


class ClockTracker:
    """One topic's. A lone outlier is ignored, and a lasting jump of either clock starts a new estimate."""

    def __init__(self) -> None:
        self._done: list[Clock] = []
        self._bins: deque[_Bin] = deque(maxlen=_BINS)
        self._suspects: list[_Bin] = []
        self._since = self._opened = self._age = 0
        self._samples: list[tuple[int, int, int, int]] = []
        self._guide: tuple[Clock, float] | None = None  # an estimate, and how far off it a bin may be
        self._is_guide_old = False

    def add(self, time: int, stamp: int) -> None:
        self.add_group(time, stamp, 0, 1)

    def add_series(self, times: NDArray[np.int64], stamps: NDArray[np.int64]) -> None:
        """Like `add` for each in turn, but with one step for each second. The times must not fall."""
        delays, start = times - stamps, 0
        while start < len(times):
            self.add(int(times[start]), int(stamps[start]))  # which may open a bin
            end = max(start + 1, int(times.searchsorted(min(self._opened + SECOND - 1, FOREVER), "right")))
            if len(rest := delays[start + 1 : end]):
                quickest = start + 1 + int(rest.argmin())
                excess = int((rest - delays[quickest]).sum(dtype=float))
                self._samples.append((int(delays[quickest]), int(stamps[quickest]), excess, len(rest)))
            start = end

    def add_group(self, time: int, stamp: int, excess: int, count: int) -> None:
        """Several messages, by the one that came quickest and by how much longer the others took in all."""
        if self._samples and not 0 <= time - self._opened < SECOND:
            self._close_bin()
        if not self._samples:
            self._opened = time
        self._samples.append((time - stamp, stamp, excess, count))

    def take(self, *, final: bool = False) -> list[Clock]:
        """The estimates that have ended since the last call, and the present one."""
        if final and self._samples:
            self._close_bin()
        done, self._done = self._done, []
        return [*done, _fit(self._bins, self._since)] if self._bins else done

    def _close_bin(self) -> None:
        delay, stamp, _, _ = min(self._samples)
        excess = sum((other - delay) * count + excess for other, _, excess, count in self._samples)
        count = sum(count for _, _, _, count in self._samples)
        new, self._samples = _Bin(self._opened, stamp, delay, excess, count), []
        if not self._bins:
            self._since = new.opened
        elif self._is_off(new):
            self._suspects.append(new)
            if len(self._suspects) < _STEP_BINS:
                return
            self._done.append(_fit(self._bins, self._since))
            self._bins.clear()  # the first of the suspects may hold messages from both sides of the step
            self._since, self._age, self._guide = self._suspects[0].opened, 0, None
        elif self._age >= _BINS:
            self._done.append(_fit(self._bins, self._since))
            self._since, self._age = new.opened, 0
        self._bins.append(new)
        self._suspects, self._age = [], self._age + 1
        if len(self._bins) < 4 * _MIN_BINS or self._age % _MIN_BINS == 0:
            self._is_guide_old = True

    def _is_off(self, new: _Bin) -> bool:
        if self._guide and abs(new.stamp + new.delay - self._guide[0].correct(new.stamp)) <= _MIN_STEP // 5:
            return False  # so near that a newer estimate would say the same
        if self._guide is None or self._is_guide_old:
            self._is_guide_old = False
            clock = _fit(self._bins, self._since)
            spread = statistics.median(item.stamp + item.delay - clock.correct(item.stamp) for item in self._bins)
            self._guide = clock, max(_MIN_STEP if len(self._bins) >= 2 * _MIN_BINS else _EARLY_STEP, 6 * spread)
        clock, tolerance = self._guide
        return abs(new.stamp + new.delay - clock.correct(new.stamp)) > tolerance


class SensorClocks:
    """The trackers of every stamped topic."""

    def __init__(self) -> None:
        self._trackers: dict[str, ClockTracker] = {}
        self._active: set[str] = set()

    def add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if stamp := sensor_time(message.channel, message.data):
                self._tracker(message.channel.topic).add(message.time, stamp)

    def add_batch(self, batch: Batch) -> None:
        """Like `add`, but with one step for each topic and second, not for each message."""
        if len(batch) < _FEW_MESSAGES:
            self.add(batch)
            return
        if not (stamped := batch.where(attrgetter("stamped"))):
            return
        stamps = leading_times(stamped)
        rows, stamps = stamped.rows[stamps != 0], stamps[stamps != 0]
        if not len(rows):
            return
        delays = rows["time"] - stamps
        groups = rows["channel"] << 32 | (rows["time"] - rows["time"].min()) // SECOND
        order = np.lexsort((delays, groups))
        _, firsts, counts = np.unique(groups[order], return_index=True, return_counts=True)
        quickest = order[firsts]
        excesses = np.add.reduceat((delays[order] - np.repeat(delays[quickest], counts)).astype(float), firsts)
        columns = rows["channel"][quickest], rows["time"][quickest], stamps[quickest], excesses, counts
        for channel, time, stamp, excess, count in zip(*(column.tolist() for column in columns), strict=True):
            self._tracker(batch.channels[channel].topic).add_group(time, stamp, int(excess), count)

    def _tracker(self, topic: str) -> ClockTracker:
        if topic not in self._trackers:
            if len(self._trackers) >= _MAX_TRACKED:
                del self._trackers[next(iter(self._trackers))]
            self._trackers[topic] = ClockTracker()
        self._active.add(topic)
        return self._trackers[topic]

    def take(self, *, final: bool = False) -> dict[str, list[Clock]]:
        topics, self._active = sorted(self._trackers.keys() & (self._trackers if final else self._active)), set()
        return {topic: clocks for topic in topics if (clocks := self._trackers[topic].take(final=final))}

    def records(self, *, final: bool = False) -> list[Record]:
        topics = {topic: [clock._asdict() for clock in clocks] for topic, clocks in self.take(final=final).items()}
        return [Record(RecordType.SENSOR_CLOCKS, {"topics": topics})] if topics else []


def stored_clocks(records: Iterable[Record]) -> dict[str, list[Clock]]:
    """A later estimate with the same `since` replaces an earlier one."""
    found: dict[str, dict[int, Clock]] = {}
    for record in (record for record in records if record.type == RecordType.SENSOR_CLOCKS):
        try:
            for topic, entries in record.body["topics"].items():
                for clock in map(_parse_clock, entries):
                    found.setdefault(topic, {})[clock.since] = clock
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            continue  # they can be estimated again from the messages
    return {topic: sorted(clocks.values()) for topic, clocks in found.items()}


def _parse_clock(entry: dict[str, Any]) -> Clock:
    return Clock._make(float(entry[key]) if key == "drift" else int(entry[key]) for key in Clock._fields)


def corrected_time(clocks: Sequence[Clock], time: int, stamp: int) -> int:
    """A step is placed only to a second or two, so near one the estimate that fits the message better is used."""
    begun = [clock for clock in clocks if clock.since <= time + 2 * SECOND] or [clocks[0]]
    settled = sum(clock.since <= time - 2 * SECOND for clock in begun)
    return min((clock.correct(stamp) for clock in begun[max(0, settled - 1) :]), key=lambda guess: abs(time - guess))
