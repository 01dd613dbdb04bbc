"""Events on the steady time line, and how their spans merge into clips."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from smart_recorder.core.model import Event
from smart_recorder.core.units import FOREVER


class SteadyEvent(NamedTuple):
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
    steady_events: list[SteadyEvent]

    @property
    def events(self) -> list[Event]:
        return [steady.event for steady in self.steady_events]

    @property
    def keeps_all(self) -> bool:
        return all(steady.event.keep is None for steady in self.steady_events)

    @property
    def priority(self) -> int:
        return max(event.priority for event in self.events)


def plan_clips(events: Iterable[SteadyEvent], max_length: int = FOREVER) -> list[ClipPlan]:
    """Overlapping spans share a clip, up to `max_length`. A span is never cut, so clips may overlap.

    An event that its budget skipped gets none.
    """
    events = (steady for steady in events if not steady.event.skipped)
    plans: list[ClipPlan] = []
    for steady in sorted(events, key=lambda steady: (steady.begin, -steady.end)):
        last = plans[-1] if plans else None
        if last and steady.begin <= last.end and steady.end <= max(last.end, last.begin + max_length):
            last.end = max(last.end, steady.end)
            last.steady_events.append(steady)
        else:
            plans.append(ClipPlan(steady.begin, steady.end, [steady]))
    for plan in plans:
        plan.steady_events.sort(key=lambda steady: steady.event.time + steady.offset)
    return plans
