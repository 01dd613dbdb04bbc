"""What a recording holds, from its indexes."""

from dataclasses import dataclass

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.gaps import Timeline
from smart_recorder.core.units import FOREVER, SECOND


@dataclass
class TopicInfo:
    """`stored_bytes` is None in a bag, whose chunks mix the topics."""

    type: str
    count: int = 0
    bytes: int = 0
    stored_bytes: int | None = None
    first: int = FOREVER
    last: int = -FOREVER

    @property
    def rate(self) -> float | None:
        return (self.count - 1) * SECOND / (self.last - self.first) if self.last > self.first else None

    @property
    def ratio(self) -> float | None:
        return self.bytes / self.stored_bytes if self.stored_bytes else None


def take_inventory(source: Storage, timeline: Timeline) -> dict[str, TopicInfo]:
    """Fills the timeline on the way."""
    topics = {channel.topic: TopicInfo(channel.type) for channel in sorted(source.counts, key=lambda c: c.topic)}
    for channel, time, size in source.sizes():
        info = topics[channel.topic]
        timeline.add(channel.topic, time)
        info.count += 1
        info.bytes += size
        info.first, info.last = min(info.first, time), max(info.last, time)
    for topic, size in source.stored_bytes.items():
        topics[topic].stored_bytes = size
    return topics
