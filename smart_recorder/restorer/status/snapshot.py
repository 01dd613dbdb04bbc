"""The restorer's state in a few figures, for the status."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from smart_recorder.config.schema import Config
from smart_recorder.config.unmatched import unmatched_patterns
from smart_recorder.core.units import SECOND
from smart_recorder.runs.uploads import UploadStatus
from smart_recorder.spool.index import Segment

_MIN_MEASURED = 2.0
_DISCOVERY_TIME = 10.0  # by then, a robot's topics should have appeared


@dataclass(frozen=True)
class Snapshot:
    """What other threads may know of the restorer."""

    run: str = ""
    sim_time: int | None = None
    pre_roll: float = 0.0
    history: float | None = None  # how many seconds back it reaches
    history_bytes: int = 0
    pending_clips: int = 0
    spool_bytes: int = 0
    free_bytes: int | None = None
    deletions: int = 0
    deleted_bytes: int = 0
    early_prunings: int = 0
    finished_clips: int = 0
    failed_hooks: int = 0
    pending_hooks: int = 0
    deleted_only_copies: int = 0
    upload: UploadStatus | None = None
    problems: int = 0
    error: str = ""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    taken_at: float = 0.0

    def now(self) -> int:
        """Returns the time on the recorder's clock."""
        return time.time_ns() if self.sim_time is None else self.sim_time


def pre_roll_held(segments: Sequence[Segment]) -> float:
    """How many seconds a run's segments reach back without a gap."""
    spans = [segment.span for segment in segments if segment.span]
    begin, end = spans[-1] if spans else (0, 0)
    for earlier_begin, earlier_end in reversed(spans[:-1]):
        if begin - earlier_end > SECOND:
            break
        begin = earlier_begin
    return (end - begin) / SECOND


def pattern_notes(segments: Sequence[Segment], config: Config) -> list[str]:
    """The patterns of the config that match nothing in a run's segments."""
    if not unmatched_patterns(config, {}) or pre_roll_held(segments) < _DISCOVERY_TIME:
        return []
    channels = {channel for segment in segments for channel in segment.channels.values()}
    large = {c.topic for c in channels if c.large or config.topics.is_large(c.topic, c.type, 0)}
    return unmatched_patterns(config, {channel.topic: channel.topic in large for channel in channels})


def pre_roll_warning(segments: Sequence[Segment], config: Config, pressure: str) -> str:
    """`pressure` is what has lately taken segments early, if anything has."""
    held = pre_roll_held(segments)
    needed = config.longest_backward_time
    limit = config.spool.max_size
    of_needed = f"of the {needed:g} s of pre-roll needed"
    if limit and held >= _MIN_MEASURED:
        recorded = sum(span[1] - span[0] for segment in segments if (span := segment.span)) / SECOND
        rate = sum(segment.size for segment in segments) / recorded
        if limit / rate < needed:
            return f"at {rate / 1e6:.1f} MB/s, spool.max_size holds {limit / rate:.0f} s {of_needed}"
    return f"{pressure} leaves {held:.0f} s {of_needed}" if pressure and held < needed else ""
