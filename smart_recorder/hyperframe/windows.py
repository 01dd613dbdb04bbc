"""Decides where one window ends and the next begins."""

from collections.abc import Iterator
from typing import Literal

from smart_recorder.core.model import Message
from smart_recorder.core.units import FOREVER, SECOND, nanoseconds
from smart_recorder.hyperframe.cdr import Kind, kind_of
from smart_recorder.hyperframe.packing import MAX_WINDOW_BYTES, MAX_WINDOW_MESSAGES, Window

_AUTO_SHORTEST, _AUTO_LONGEST = SECOND // 5, SECOND * 7 // 10
_AUTO_FEWEST, _AUTO_MOST = 2, 5


class Windower:
    """Windows last `length` seconds of real time, so they also close while a simulation is paused."""

    def __init__(self, length: float | Literal["auto"]) -> None:
        self._length = None if length == "auto" else nanoseconds(length)
        self._window: Window | None = None
        self._opened = 0
        self._bytes = 0
        self._lidar = ""
        self._lidar_seen = -FOREVER
        self._sweeps = 0

    def add(self, stretch: Window, now: int) -> Iterator[Window]:
        """Takes the next stretch of the time line, and gives the windows that it completes."""
        if self._window and self._window.epoch != stretch.epoch:
            yield from self.flush()
        window = self._open(stretch, stretch.start, now)
        window.records += stretch.records
        for message in stretch.messages:
            if (
                self._bytes >= MAX_WINDOW_BYTES
                or len(window.messages) >= MAX_WINDOW_MESSAGES
                or self._sweeps >= _AUTO_MOST
            ):
                window.end = message.time
                yield from self.flush()
                window = self._open(stretch, message.time, now)
            window.messages.append(message)
            self._bytes += len(message.data)
            if self._length is None:
                self._count_sweep(message, now)
        window.end = stretch.end
        if self._is_due(now):
            yield from self.flush()
            self._open(stretch, stretch.end, now)

    def flush(self) -> Iterator[Window]:
        window, self._window = self._window, None
        if window:
            yield window

    def _open(self, stretch: Window, start: int, now: int) -> Window:
        if self._window is None:
            self._window = Window(start, start, stretch.epoch, stretch.offset)
            self._opened, self._bytes, self._sweeps = now, 0, 0
        return self._window

    def _count_sweep(self, message: Message, now: int) -> None:
        """With several lidars, the first one seen sets the pace until it falls silent."""
        if kind_of(message.channel) == Kind.CLOUD:
            if now - self._lidar_seen > SECOND:
                self._lidar = message.channel.topic
            if message.channel.topic == self._lidar:
                self._lidar_seen = now
                self._sweeps += 1

    def _is_due(self, now: int) -> bool:
        age = now - self._opened
        if self._length is not None:
            return age >= self._length
        has_enough = self._sweeps >= _AUTO_FEWEST or now - self._lidar_seen > SECOND
        return age >= _AUTO_LONGEST or (age >= _AUTO_SHORTEST and has_enough)
