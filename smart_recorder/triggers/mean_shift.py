"""What hard_brake and swerve share: they compare a signal's mean over two adjacent stretches of time."""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

from smart_recorder.core.errors import InputError
from smart_recorder.core.options import NOT_EMPTY, Range
from smart_recorder.core.units import nanoseconds
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Signal, Trigger
from smart_recorder.triggers.fields import FieldPath

_REARM = 0.8  # without this hysteresis, 1 ms of jitter doubles real events
_FIXED_POINT = 1e9  # integer sums never drift, and an outlier leaves no trace once it is out of the window


@dataclass(kw_only=True)
class MeanShift(Trigger, ABC):
    shift_name: ClassVar[str] = "change"

    field: str
    scale: Annotated[float, NOT_EMPTY] = 1.0
    threshold: float
    window: Annotated[float, Range(0.001, 600)] = 1.0
    window_samples: Annotated[int, Range(1, 100_000)] | None = None

    def __post_init__(self) -> None:
        if self.threshold <= 0:
            raise InputError(f"'threshold' is {self.threshold:g}, but must be above 0")
        self._path = FieldPath(self.field)
        self._older: deque[tuple[int, int]] = deque()
        self._newer: deque[tuple[int, int]] = deque()
        self._older_sum = self._newer_sum = 0
        self._first_time: int | None = None
        self._samples = 0
        self._armed = True

    @abstractmethod
    def signal(self, value: float) -> float:
        """What is averaged."""

    @abstractmethod
    def shift(self, older: float, newer: float) -> float:
        """What is compared with the threshold."""

    def bind(self, message_type: MessageType) -> None:
        self._path.check(message_type, number=True)

    def means(self, now: int, message: Any) -> tuple[float, float] | None:
        """Takes a sample, and gives the mean of the older window and of the newer, once both are full."""
        values = self._path.values(message)
        value = self.signal(float(values[0]) * self.scale) * _FIXED_POINT if values else math.nan
        if not math.isfinite(value) or not self._add(now, round(value)):
            return None
        return self._older_sum / len(self._older) / _FIXED_POINT, self._newer_sum / len(self._newer) / _FIXED_POINT

    def on_message(self, now: int, message: Any) -> Firing | None:
        if not (means := self.means(now, message)):
            return None
        older, newer = means
        shift = self.shift(older, newer)
        if self._armed and shift > self.threshold:
            self._armed = False
            return Firing(f"{self.field} went from {older:.2f} to {newer:.2f}", value=shift)
        self._armed = self._armed or shift < _REARM * self.threshold
        return None

    def watched_signals(self, message_type: MessageType) -> list[Signal]:
        fresh = replace(self)

        def measure(now: int, message: Any) -> float:
            means = fresh.means(now, message)
            return fresh.shift(*means) if means else math.nan

        label = f"{self.shift_name} of its mean over {self.window_samples or self.window:g}"
        label += " samples" if self.window_samples else " s"
        shift = Signal(label, measure, self.threshold, warm_up=2 * nanoseconds(self.window))
        return [*self._path.signals(message_type, self.scale), shift]

    def _add(self, now: int, value: int) -> bool:
        """Whether both windows are full."""
        self._samples += 1
        place, width = (self._samples, self.window_samples) if self.window_samples else (now, nanoseconds(self.window))
        if self._first_time is None:
            self._first_time = 0 if self.window_samples else now
        self._newer.append((place, value))
        self._newer_sum += value
        while self._newer[0][0] <= place - width:
            self._older.append(self._newer.popleft())
            self._newer_sum -= self._older[-1][1]
            self._older_sum += self._older[-1][1]
        while self._older and self._older[0][0] <= place - 2 * width:
            self._older_sum -= self._older.popleft()[1]
        return bool(self._older) and place - self._first_time >= 2 * width
