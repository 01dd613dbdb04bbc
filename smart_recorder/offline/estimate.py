"""How large an output would be, judged from samples."""

from collections import Counter
from collections.abc import Mapping

from smart_recorder.bags.storage import Storage
from smart_recorder.config.schema import Output
from smart_recorder.hyperframe.packing import WindowCoder
from smart_recorder.offline.survey import TopicSummary
from smart_recorder.words import SECOND, Message

_SAMPLES = 8
_SAMPLE_LENGTH = SECOND // 2
_INDEX_BYTES = 16  # for each message, and not compressed


def expected_size(source: Storage, topics: Mapping[str, TopicSummary], output: Output) -> int:
    raw: Counter[str] = Counter()
    stored: Counter[str] = Counter()
    coder, is_archive = WindowCoder(), output.format == "hyperframe"
    kept = {name for name, topic in topics.items() if topic.kept_bytes}
    for number in range(_SAMPLES if is_archive or output.storage == "mcap" else 0):
        begin = source.start + (source.end - source.start) * number // _SAMPLES
        for subframe in coder.encode(_sample(source, kept, begin), "best" if is_archive else "zstd"):
            raw[subframe.channel.topic] += subframe.header.raw_size
            stored[subframe.channel.topic] += subframe.header.body_size
    data = sum(topics[name].kept_bytes * (stored[name] / raw[name] if raw[name] else 1) for name in kept)
    return round(data) + (not is_archive) * _INDEX_BYTES * sum(topic.kept_messages for topic in topics.values())


def _sample(source: Storage, topics: set[str], begin: int) -> list[Message]:
    end = begin + _SAMPLE_LENGTH
    return list(
        source.messages(lambda channel, first, last: first <= end and begin <= last and channel.topic in topics)
    )
