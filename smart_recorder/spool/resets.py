"""An event takes a moment to reach the recorder, so one fired just before a simulation reset can arrive after it."""

from collections.abc import Sequence

from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.spool.index import Segment

LATE_EVENT_WAIT = 3.0  # seconds for which a run that a reset ended stays open
_NEAR_RESET = 5 * SECOND  # of simulated time, which may run much faster than the wall clock


def is_reset_between(earlier: Sequence[Segment], later: Sequence[Segment]) -> bool:
    """Says whether simulated time was reset between the segments of two runs."""
    return bool(earlier and later) and later[0].clock == "sim" and earlier[-1].session == later[0].session


def fired_before_reset(event: Event, received: int, earlier: Sequence[Segment], later: Sequence[Segment]) -> bool:
    """Whether it arrived as the later run began, with a time that only the end of the earlier run has seen."""
    end = max((segment.span[1] for segment in earlier if segment.span), default=0)
    start = min((segment.span[0] for segment in later if segment.span), default=0)
    return received <= start + _NEAR_RESET and max(received, end - _NEAR_RESET) < event.time <= end
