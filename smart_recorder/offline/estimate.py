"""How large an output would be, judged from samples."""

from collections import Counter
from collections.abc import Iterable, Mapping

from smart_recorder.bags.cyber.descriptors import tree_of
from smart_recorder.bags.cyber.layout import FIRST_SECTION
from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.config.schema import Output
from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND, nanoseconds
from smart_recorder.hyperframe.packing import WindowCoder
from smart_recorder.offline.scan import TopicSummary

_SAMPLES = 8
_SAMPLE_LENGTH = SECOND // 2
_INDEX_BYTES = 16  # for each message, and not compressed
_CYBER_MESSAGE_BYTES = 18  # its time, tags and lengths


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


def expected_size(
    source: Storage, topics: Mapping[str, TopicSummary], output: Output, video: Mapping[str, tuple[int, int]]
) -> int:
    """`video` has, by topic, the bytes of the images that become video, and the bytes of that video."""
    if output.cyber and output.format != "hyperframe":
        return _cyber_size(source, topics, output)
    shares = stored_shares(source, {name for name, topic in topics.items() if topic.kept_bytes}, output)
    index = _INDEX_BYTES * (output.format != "hyperframe")
    saved = sum(images * shares.get(name, 1) - frames for name, (images, frames) in video.items())
    exact = sum(t.kept_bytes * shares.get(name, 1) + t.kept_messages * index for name, t in topics.items())
    return round(exact - saved)


def _cyber_size(source: Storage, topics: Mapping[str, TopicSummary], output: Output) -> int:
    """Nothing is compressed, and each file holds every descriptor twice."""
    kept = sum(topic.kept_bytes for topic in topics.values())
    is_continuous = any(topic.kept_messages == topic.messages > 0 for topic in topics.values())
    duration = (source.span[1] - source.span[0]) * is_continuous
    files = 1 + max(kept // output.segment_size, duration // nanoseconds(output.segment_time))
    descriptors = sum(2 * len(tree_of(channel)) for channel in {c.topic: c for c in source.counts}.values())
    framing = sum(topic.kept_messages * (len(name) + _CYBER_MESSAGE_BYTES) for name, topic in topics.items())
    return kept + framing + files * (FIRST_SECTION + descriptors)


def _sample(source: Storage, topics: set[str], begin: int) -> list[Message]:
    channels = (channel for channel in source.counts if channel.topic in topics)
    return list(source.messages(selecting(channels, begin, begin + _SAMPLE_LENGTH)))
