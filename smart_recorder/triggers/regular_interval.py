"""Fires every `period`, for samples of ordinary driving."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from smart_recorder.core.options import Range, Seconds
from smart_recorder.core.units import nanoseconds
from smart_recorder.triggers.base import Firing, Trigger

MAX_CATCH_UP = 1000  # periods


@dataclass(kw_only=True)
class RegularInterval(Trigger):
    period: Annotated[float, Range(0.1, 10**7)] = 300.0
    backward_time: Seconds = 15.0
    forward_time: Seconds = 15.0

    def __post_init__(self) -> None:
        self._last: int | None = None

    def on_time(self, now: int) -> Iterator[Firing]:
        period = nanoseconds(self.period)
        if self._last is None or now - self._last > MAX_CATCH_UP * period:  # so long a gap is a broken clock
            self._last = now
        while now - self._last >= period:
            self._last += period
            yield Firing(f"every {self.period:g} s", time=self._last, value=self.period)
