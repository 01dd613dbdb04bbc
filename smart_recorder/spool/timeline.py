"""Puts received messages on one time line, on which time never runs backwards within an epoch."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from smart_recorder.core.batch import EMPTY, Batch
from smart_recorder.core.model import Message
from smart_recorder.core.topics import CLOCK_TOPIC
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.hyperframe.cdr import leading_time
from smart_recorder.hyperframe.packing import Window
from smart_recorder.hyperframe.records import Record, RecordType

_STEP = SECOND // 10  # slewing moves both clocks alike, so only a step or a suspend parts them
_MAX_WAITING_BYTES = 64 << 20
_MESSAGE_OVERHEAD = 200


class Reading(NamedTuple):
    wall: int
    steady: int


def read_clocks() -> Reading:
    while True:
        before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        if after - before < _STEP // 100:  # being descheduled in between would look like a step
            return Reading(wall, before)


def _step_record(epoch: int, step: int) -> Record:
    return Record(RecordType.CLOCK_STEP, {"epoch": epoch, "step": step})


class WallTimeline:
    """Steady time is the host's monotonic clock."""

    clock = "wall"
    waiting = False

    def __init__(self, *, epoch: int = 0, order: int = 0) -> None:
        self._epoch, self._order = epoch, order
        self._offset: int | None = None
        self._floor = 0
        self._early = EMPTY

    def stamp(self, taken: Iterable[Message], reading: Reading, waiting_since: int = FOREVER) -> list[Window]:
        """Gives the stretch of time up to `reading`, which must be from before the messages were taken.

        A message received after it waits for the next call, since another topic may still hold an earlier one.
        For the same reason, the stretch ends at `waiting_since`, the arrival of a message that is still to be given.
        """
        offset = reading.steady - reading.wall
        overdue, fresh = self._early, Batch.of(taken)
        windows = []
        records = []
        if self._offset is None:
            self._offset, self._floor = offset, reading.wall
        elif abs(offset - self._offset) > _STEP:
            step, old_now = self._offset - offset, reading.steady - self._offset
            both, overdue = Batch.join(overdue, fresh), EMPTY
            is_before = abs(both.rows["time"] - old_now) < abs(both.rows["time"] - reading.wall)
            before, fresh = both[is_before], both[~is_before]
            windows.append(self._window(before, min(old_now, int(before.rows["time"].max(initial=self._floor)))))
            self._epoch, self._offset, self._floor = self._epoch + 1, offset, self._floor + step
            records.append(_step_record(self._epoch, step))
        end = min(reading.wall, waiting_since)
        self._early = EMPTY
        if end < reading.wall and (fresh := Batch.join(overdue, fresh)):
            is_early = fresh.rows["time"] >= end
            self._early, overdue, fresh = fresh[is_early], EMPTY, fresh[~is_early]
        elif fresh and (is_early := fresh.rows["time"] > reading.wall).any():
            self._early, fresh = Batch.of(iter(fresh[is_early])), fresh[~is_early]  # copied, so the blocks can go
        windows.append(self._window(Batch.join(overdue, fresh), end))
        windows[-1].records = records
        return windows

    def _window(self, batch: Batch, end: int) -> Window:
        start = self._floor
        self._floor = end = max(start, end)
        if batch:
            rows = batch.rows[np.argsort(batch.rows["time"], kind="stable")]
            rows["time"] = np.minimum(np.maximum(rows["time"], start), end)  # a closed window takes nothing more
            rows["order"] = np.arange(self._order, self._order + len(rows))
            batch = Batch(batch.channels, batch.blocks, rows)
            self._order += len(rows)
        return Window(start, end, self._epoch, self._offset or 0, batch)


class SimTimeline:
    """A message's time is the last /clock before it. A reset starts an epoch, and steady time is sim time."""

    clock = "sim"

    def __init__(self, *, epoch: int = 0, order: int = 0, on_drop: Callable[[Message], None] | None = None) -> None:
        self._arrival = WallTimeline(order=order)
        self._epoch = epoch
        self._now = 0  # as everywhere in ROS, 0 says that the time is not known yet
        self._on_drop = on_drop
        self._latched: list[Message] = []
        self._waiting: deque[Message] = deque()
        self._waiting_bytes = 0
        self._records: list[Record] = []
        self._messages: list[Message] = []  # those of the newest stretch

    @property
    def waiting(self) -> bool:
        return self._now == 0

    def stamp(self, taken: Iterable[Message], reading: Reading, waiting_since: int = FOREVER) -> list[Window]:
        self._messages = []
        windows = [] if self.waiting else [Window(self._now, self._now, self._epoch, 0, self._messages)]
        for message in (m for stretch in self._arrival.stamp(taken, reading, waiting_since) for m in stretch.messages):
            if message.channel.topic == CLOCK_TOPIC and (now := leading_time(message.data)) is not None:
                self._tick(max(0, now), windows)
            if self.waiting:
                self._hold(message)
            else:
                self._messages.append(message._replace(time=self._now))
        return windows

    def _tick(self, now: int, windows: list[Window]) -> None:
        if now < self._now - _STEP:
            self._epoch += 1
            self._records = [_step_record(self._epoch, now - self._now)]
            self._now = 0
        if self.waiting and now:
            held = sorted((*self._latched, *self._waiting), key=attrgetter("order"))
            self._messages = [message._replace(time=now) for message in held]
            windows.append(Window(now, now, self._epoch, 0, self._messages, self._records))
            self._latched, self._waiting, self._waiting_bytes, self._records = [], deque(), 0, []
        if now:
            windows[-1].end = self._now = max(now, self._now)

    def _hold(self, message: Message) -> None:
        """Keeps the newest messages for the first /clock, and latched ones longest, as they will not come again."""
        if message.channel.large and message.channel.latched_publishers:  # of a stream, only the newest is precious
            self._waiting.extendleft(held for held in self._latched if held.channel.topic == message.channel.topic)
            self._latched = [held for held in self._latched if held.channel.topic != message.channel.topic]
        (self._latched if message.channel.latched_publishers else self._waiting).append(message)
        self._waiting_bytes += len(message.data) + _MESSAGE_OVERHEAD
        while self._waiting_bytes > _MAX_WAITING_BYTES:
            oldest = self._waiting.popleft() if self._waiting else self._latched.pop(0)
            self._waiting_bytes -= len(oldest.data) + _MESSAGE_OVERHEAD
            if self._on_drop:
                self._on_drop(oldest)
