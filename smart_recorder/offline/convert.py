"""pack and unpack: the same messages in the other format."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.selection import lead_in_at, needs_lead_in
from smart_recorder.clips.sinks import Sink, fill, open_bag
from smart_recorder.config.schema import Output
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message
from smart_recorder.core.topics import PACKETS_TYPE
from smart_recorder.core.units import FOREVER
from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.hyperframe.codecs import CODECS
from smart_recorder.offline.draft import check_output, drafted
from smart_recorder.offline.progress import Progress, by_time
from smart_recorder.sources import open_source
from smart_recorder.udp.packets import Packet, packets_in
from smart_recorder.udp.pcap import write_pcap


def pack(source: Path, output: Path, codec: str, progress: Progress | None = None) -> tuple[int, Storage]:
    """Returns the number of messages, and the source with its `damage`."""
    if codec not in CODECS:
        raise InputError(f"the codec is '{codec}', but must be one of {', '.join(CODECS)}")
    check_output(output, source)
    return _convert(open_source(source), output, lambda draft: ArchiveWriter(draft, codec=codec), progress)


def unpack(
    source: Path,
    output: Path,
    span: tuple[int, int] | None = None,
    topics: Iterable[str] | None = None,
    progress: Progress | None = None,
) -> tuple[int, Storage]:
    check_output(output, source)
    storage = open_source(source, span)
    if span and any(map(needs_lead_in, storage.counts)):  # which may lie anywhere before the span
        storage = open_source(source)
    return _convert(storage, output, lambda draft: open_bag(draft, draft.name, Output()), progress, span, topics)


def recorded_packets(source: Storage, span: tuple[int, int] | None, topics: tuple[str, ...] | None) -> Iterator[Packet]:
    channels = [channel for channel in source.channels_matching(topics) if channel.type == PACKETS_TYPE]
    if not channels:
        raise InputError(f"{source.path} holds no UDP packets; they are recorded by `udp` in the config")
    streams = (source.messages(selecting([channel], *(span or (-FOREVER, FOREVER)))) for channel in channels)
    return heapq.merge(*map(packets_in, streams), key=attrgetter("time"))


def export_pcap(
    source: Path, output: Path, span: tuple[int, int] | None, topics: tuple[str, ...] | None
) -> tuple[int, Storage]:
    storage = open_source(source, span)
    with drafted(output, source, folder=False) as draft:
        count = write_pcap(draft, recorded_packets(storage, span, topics))
    return count, storage


def _convert(
    storage: Storage,
    output: Path,
    open_sink: Callable[[Path], Sink],
    progress: Progress | None,
    span: tuple[int, int] | None = None,
    topics: Iterable[str] | None = None,
) -> tuple[int, Storage]:
    storage.check_one_time_line()
    channels = storage.channels_matching(None if topics is None else tuple(topics))
    reach = by_time(storage, progress)

    def messages() -> Iterable[Message]:
        if span and storage.start < span[0] <= storage.end:
            yield from lead_in_at(storage, channels, span[0])
        for message in storage.messages(selecting(channels, *(span or (-FOREVER, FOREVER)))):
            reach(message.time)
            yield message

    with drafted(output, storage.path) as draft:
        count = fill(open_sink(draft), channels, messages())
    if progress:
        progress(1.0)
    return count, storage
