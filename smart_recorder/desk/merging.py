"""Merges the recordings that several runs or computers made of one time."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

from smart_recorder.bags.storage import Storage
from smart_recorder.bags.writer import BagWriter
from smart_recorder.checks.carried import Carried, carried_by
from smart_recorder.clips.sinks import fill, keep_side_data
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.side_data import join_side_data
from smart_recorder.core.spans import Spans


def merge(
    sources: Sequence[Storage], writer: BagWriter, offsets: Sequence[int] = (), carried: Carried | None = None
) -> int:
    """Writes each message once, closes the writer, and returns their number.

    Two computers receive a message at different times, so it is known by its topic, publish time and bytes.
    Equal messages count as often as the source that has the most of them.
    `offsets` are added to the times of the sources, and `carried` goes into the bag's metadata.
    """
    channels: dict[tuple[str, str], Channel] = {}
    for channel in (channel for source in sources for channel in source.counts):
        channels.setdefault((channel.topic, channel.type), channel)
    holders = Counter(topic for source in sources for topic in source.topic_counts())
    given: Counter[object] = Counter()

    def new_in(source: Storage, offset: int) -> Iterator[Message]:
        seen: Counter[object] = Counter()
        for message in source.messages():
            topic = message.channel.topic
            if holders[topic] > 1:
                key = topic, message.publish_time, hashlib.sha256(message.data).digest()
                seen[key] += 1
                if seen[key] <= given[key]:
                    continue
                given[key] += 1
            yield message._replace(channel=channels[topic, message.channel.type], time=message.time + offset)

    side_data = join_side_data((source.side_data() for source in sources), sources[0].note_not_kept)
    keep_side_data(writer, (carried or Carried()).added_to(side_data))
    streams = map(new_in, sources, offsets or [0] * len(sources))
    return fill(writer, channels.values(), heapq.merge(*streams, key=lambda message: message.time))


def merged_findings(sources: Sequence[Storage], offsets: Sequence[int]) -> Carried:
    """Returns what the merged bag must carry, so that it is judged as its parts are."""
    findings = []
    expected: dict[str, Spans] = {}
    for source, offset in zip(sources, offsets, strict=True):
        carried = carried_by(source)
        findings += carried.findings
        for topic in source.topic_counts():
            spans = [(s.begin, s.end) for s in carried.expected[topic]] if topic in carried.expected else [source.span]
            expected[topic] = Spans(
                [*expected.get(topic, ()), *((begin + offset, end + offset) for begin, end in spans)]
            )
    return Carried.of(findings, expected)
