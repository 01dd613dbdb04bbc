"""How large an output would be, judged from samples."""

from collections import Counter
from collections.abc import Iterable, Mapping

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.config.schema import Output
from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.packing import WindowCoder
from smart_recorder.offline.scan import TopicSummary

_SAMPLES = 8
_SAMPLE_LENGTH = SECOND // 2
_INDEX_BYTES = 16  # for each message, and not compressed


def stored_shares(source: Storage, topics: set[str], output: Output, moments: Iterable[int] = ()) -> dict[str, float]:
    """The share of each topic's bytes that compression leaves. `moments` are sampled too."""
    raw: Counter[str] = Counter()
    stored: Counter[str] = Counter()
    coder, codec = (
        WindowCoder(),
        "best" if output.format == "hyperframe" else "zstd" if output.storage == "mcap" else "none",
    )
    for begin in (*(source.start + (source.end - source.start) * n // _SAMPLES for n in range(_SAMPLES)), *moments):
        for subframe in coder.encode(_sample(source, topics, begin), codec):
            raw[subframe.channel.topic] += subframe.header.raw_size
            stored[subframe.channel.topic] += subframe.header.body_size
    return {topic: min(1, stored[topic] / size) for topic, size in raw.items() if size}


def expected_size(source: Storage, topics: Mapping[str, TopicSummary], output: Output) -> int:
    shares = stored_shares(source, {name for name, topic in topics.items() if topic.kept_bytes}, output)
    index = _INDEX_BYTES * (output.format == "rosbag2")
    return round(sum(t.kept_bytes * shares.get(name, 1) + t.kept_messages * index for name, t in topics.items()))


def _sample(source: Storage, topics: set[str], begin: int) -> list[Message]:
    channels = (channel for channel in source.counts if channel.topic in topics)
    return list(source.messages(selecting(channels, begin, begin + _SAMPLE_LENGTH)))
