"""Events on the steady time line, and how their spans merge into clips."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from smart_recorder.core.model import Event
from smart_recorder.core.units import FOREVER


class Placed(NamedTuple):
    """An event, and what turns its times into steady times."""

    event: Event
    offset: int = 0

    @property
    def begin(self) -> int:
        return self.event.begin + self.offset

    @property
    def end(self) -> int:
        return self.event.end + self.offset


@dataclass
class ClipPlan:
    """`begin` and `end` are steady times. The events are in time order."""

    begin: int
    end: int
    placed: list[Placed]

    @property
    def events(self) -> list[Event]:
        return [placed.event for placed in self.placed]

    @property
    def priority(self) -> int:
        return max(event.priority for event in self.events)


def plan_clips(events: Iterable[Placed], max_length: int = FOREVER) -> list[ClipPlan]:
    """Overlapping windows share a clip, up to `max_length`. A window is never cut, so clips may overlap."""
    plans: list[ClipPlan] = []
    for placed in sorted(events, key=lambda placed: (placed.begin, -placed.end)):
        last = plans[-1] if plans else None
        if last and placed.begin <= last.end and placed.end <= max(last.end, last.begin + max_length):
            last.end = max(last.end, placed.end)
            last.placed.append(placed)
        else:
            plans.append(ClipPlan(placed.begin, placed.end, [placed]))
    for plan in plans:
        plan.placed.sort(key=lambda placed: placed.event.time + placed.offset)
    return plans
