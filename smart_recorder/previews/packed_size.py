"""Guesses what a clip takes with `best`, at a small part of the cost of packing it."""

from collections.abc import Iterator

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.manifest import Manifest
from smart_recorder.core import files
from smart_recorder.core.model import Channel, Message
from smart_recorder.hyperframe.packing import WindowCoder

_TOPICS = 8  # the others count as nothing
_LEAST_SHARE = 0.1  # of the sum so far; to sample a smaller topic, all the large messages around it would be read
_PLACES = 3
_SAMPLE_BYTES, _SAMPLE_MESSAGES = 500_000, 200
_MARGIN = 0.8


def least_size(source: Storage, manifest: Manifest) -> int:
    """Estimates the lesser of the clip's sizes on the robot and packed. It errs on the small side."""
    size = files.size_of(source.path)
    if source.stored_bytes:
        return size  # it is packed already
    largest = sorted(manifest.topics.items(), key=lambda item: -item[1].bytes)[:_TOPICS]
    packed = 0.0
    for topic, report in largest:
        if report.first is None or report.last is None or report.bytes < _LEAST_SHARE * packed:
            continue
        coder, channels = WindowCoder(), [channel for channel in source.counts if channel.topic == topic]
        starts = {report.first + (report.last - report.first) * place // _PLACES for place in range(_PLACES)}
        shares = [
            sum(frame.header.body_size for frame in coder.encode_compactly(sample)) / raw
            for sample in (list(_sample(source, channels, start)) for start in sorted(starts))
            if (raw := sum(len(message.data) for message in sample))
        ]
        packed += report.bytes * min(shares, default=0)
    return min(size, int(packed * _MARGIN))


def _sample(source: Storage, channels: list[Channel], start: int) -> Iterator[Message]:
    size = 0
    for count, message in enumerate(source.messages(selecting(channels, start)), 1):
        yield message
        size += len(message.data)
        if size >= _SAMPLE_BYTES or count >= _SAMPLE_MESSAGES:
            return
