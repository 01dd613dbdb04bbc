"""Decides which messages `topics.sample` keeps between events. The restorer and the offline verbs both ask here."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.layout import SAMPLED_FILE
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.model import Channel
from smart_recorder.core.units import nanoseconds


@dataclass(frozen=True)
class LastSample:
    """`slot` is the steady time from which the next period counts."""

    slot: int
    order: int


class Sampler:
    """Takes a topic's first message, and from then on the first of each period. Times are steady times."""

    def __init__(
        self, config: Config, is_large: Callable[[Channel], bool], last: Mapping[str, LastSample] | None = None
    ) -> None:
        """With the `last` of an earlier sampler, it decides as that one would from there on."""
        self.last = dict(last or {})
        self._config, self._is_large = config, is_large
        self._seconds = cache(config.topics.sample.of)

    def seconds(self, channel: Channel) -> float | None:
        """From one sample to the next. None for a channel that is kept whole, or only in clips."""
        is_kept_whole = self._config.keeps_small_topics and not self._is_large(channel)
        return None if is_kept_whole else self._seconds(channel.topic)

    def is_due(self, channel: Channel, time: int) -> bool:
        """Whether a message up to this time can be a sample, so that the others need not be read."""
        if (seconds := self.seconds(channel)) is None:
            return False
        return channel.topic not in self.last or time >= self.last[channel.topic].slot + nanoseconds(seconds)

    def takes(self, channel: Channel, time: int, order: int = 0) -> bool:
        """Is asked of a topic's messages in order."""
        if not self.is_due(channel, time):
            return False
        period, last = nanoseconds(self.seconds(channel) or 0), self.last.get(channel.topic)
        # Counting from when it was due keeps jitter from stretching the period. After an outage, it starts afresh.
        is_on_time = last and time - last.slot < period * 3 // 2
        self.last[channel.topic] = LastSample(last.slot + period if last and is_on_time else time, order)
        return True


def sample_times(
    source: Storage, channels: Iterable[Channel], sampler: Sampler, is_paused: Callable[[Channel, int], bool]
) -> dict[str, list[int]]:
    """For each topic that is sampled, when its samples were received."""
    sampled = {channel for channel in channels if sampler.seconds(channel)}
    arrivals: dict[str, list[int]] = defaultdict(list)
    for channel, time, _ in source.sizes(selecting(sampled), exact=False) if sampled else ():
        if channel in sampled and not is_paused(channel, time):
            arrivals[channel.topic].append(time)
    by_topic = {channel.topic: channel for channel in sampled}
    return {
        topic: [time for time in sorted(arrivals[topic]) if sampler.takes(channel, time)]
        for topic, channel in by_topic.items()
    }


def sampled_topics(bag: Path) -> Collection[str]:
    """Those of which a bag holds only samples between events. Its messages alone would not show that."""
    return files.read_object(bag / SAMPLED_FILE).keys()


def note_sampled(bag: Path, seconds: Mapping[str, float | None]) -> None:
    """Adds to `sampled_topics` durably."""
    known = files.read_object(bag / SAMPLED_FILE)
    if not seconds.items() <= known.items():
        files.replace_text(bag / SAMPLED_FILE, json.dumps({**known, **seconds}, indent=2, sort_keys=True) + "\n")
