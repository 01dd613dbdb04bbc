"""Which messages of a source are kept."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping

from smart_recorder.clips.latched import is_carried
from smart_recorder.clips.plan import SteadyEvent, plan_clips
from smart_recorder.config.schema import Config
from smart_recorder.core.model import Channel, Event
from smart_recorder.offline.scan import TopicSummary


class Selection:
    """Small and latched topics throughout, and the rest inside the events' spans."""

    def __init__(
        self, channels: Iterable[Channel], topics: Mapping[str, TopicSummary], events: Iterable[Event], config: Config
    ) -> None:
        self.channels = [channel for channel in channels if config.topics.records(channel.topic)]
        self.continuous = {c for c in self.channels if config.keeps_small_topics and not topics[c.topic].large}
        self.latched = set(filter(is_carried, self.channels))
        self._throughout = {c: c in self.continuous or c in self.latched for c in self.channels}
        spans = plan_clips(map(SteadyEvent, events))
        self._begins, self._ends = [span.begin for span in spans], [span.end for span in spans]

    def __call__(self, channel: Channel, start: int, end: int) -> bool:
        throughout = self._throughout.get(channel)
        return throughout is not None and (throughout or self._touches_span(start, end))

    def is_in_run(self, channel: Channel, time: int) -> bool:
        """A run folder holds a large latched message from outside the spans only as a clip's copy."""
        return channel in self.continuous or (channel in self._throughout and self._touches_span(time, time))

    def _touches_span(self, start: int, end: int) -> bool:
        number = bisect_left(self._ends, start)
        return number < len(self._ends) and self._begins[number] <= end
