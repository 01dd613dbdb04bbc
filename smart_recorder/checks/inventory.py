"""What a recording holds, from its indexes where those will do."""

from collections.abc import Iterator
from dataclasses import dataclass

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.gaps import Timeline
from smart_recorder.core.batch import Batch
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.sources.stamps import Stamps, channels_without_clock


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


def take_inventory(source: Storage, timeline: Timeline, stamps: Stamps) -> dict[str, TopicInfo]:
    """Fills the timeline on the way, and the stamps of the topics whose clocks are not stored."""
    topics = {channel.topic: TopicInfo(channel.type) for channel in sorted(source.counts, key=lambda c: c.topic)}
    for batch in _read_once(source, stamps):
        timeline.add_batch(batch)
        for channel, count, size in batch.totals():
            topics[channel.topic].count += count
            topics[channel.topic].bytes += size
    for topic, info in topics.items():
        if info.count:
            info.first, info.last = timeline.times(topic)[[0, -1]].tolist()
    for topic, size in source.stored_bytes.items():
        topics[topic].stored_bytes = size
    return topics


def _read_once(source: Storage, stamps: Stamps) -> Iterator[Batch]:
    """A bag's chunks mix the topics, so reading the stamped ones is reading all."""
    if not channels_without_clock(source):
        yield from source.index()
        return
    for batch in source.batches():
        stamps.add(batch)
        yield batch
