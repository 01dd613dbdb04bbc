"""Codes a window of messages, and lays coded windows out as a stream."""

import secrets
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.hyperframe import layout
from smart_recorder.hyperframe.bundles import with_ids
from smart_recorder.hyperframe.bundling import Bundler
from smart_recorder.hyperframe.codecs import CODECS, Encode
from smart_recorder.hyperframe.layout import ENTRY, FrameHeader, pack_header
from smart_recorder.hyperframe.records import Record, RecordType, describe_channels, pack_record
from smart_recorder.hyperframe.runs import Run, split_runs
from smart_recorder.hyperframe.subframe import SubFrame, encode_subframe

# Whoever cuts windows closes one at these, which keeps a hyperframe inside the format's limits.
MAX_WINDOW_BYTES = 64 << 20
MAX_WINDOW_MESSAGES = layout.MAX_SUBFRAMES

# Gives what `best` has made of a run's messages before, if that is at hand.
Precoded = Callable[[Run], bytes | None]

_MAX_ENCODERS = 1024


@dataclass
class Window:
    """The messages from `start` to `end`. Steady time is time plus `offset`."""

    start: int
    end: int
    epoch: int = 0
    offset: int = 0
    messages: Sequence[Message] = ()
    records: list[Record] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list)  # to be defined even if they have no message


class WindowCoder:
    """Keeps an encoder for each topic, so that what a codec learns of a sensor is reused."""

    def __init__(self, precoded: Precoded | None = None) -> None:
        self._precoded = precoded
        self._encoders: dict[tuple[str, str], Encode] = {}
        self._bundler = Bundler()

    def encode(self, messages: Sequence[Message], codec: str) -> list[SubFrame]:
        return [self.encode_run(run, codec) for run in split_runs(Batch.of(messages))]

    def encode_compactly(self, messages: Sequence[Message]) -> list[SubFrame]:
        """With `best`, long runs and bundles. It is smaller, but slower, and damage to a sub-frame costs more."""
        batch = Batch.of(messages)
        runs = list(split_runs(batch, long=True))
        return self._bundler(batch, runs, [self.encode_run(run, "best") for run in runs])

    def encode_run(self, run: Run, codec: str) -> SubFrame:
        if codec == "best" and self._precoded and (coded := self._precoded(run)):
            return encode_subframe(run, codec, lambda *_: [coded])
        return encode_subframe(run, codec, self._encoder(run.channel.topic, codec))

    def _encoder(self, topic: str, codec: str) -> Encode:
        if (topic, codec) not in self._encoders:
            if len(self._encoders) >= _MAX_ENCODERS:  # topics come and go
                self._encoders.clear()
            self._encoders[topic, codec] = CODECS[codec].new_encoder()
        return self._encoders[topic, codec]


class StreamBuilder:
    """Gives channels their ids and makes the bytes of one stream."""

    def __init__(self, stream: int | None = None) -> None:
        self.stream = secrets.randbits(32) if stream is None else stream
        self.channel_ids: dict[Channel, int] = {}

    def record(self, record: Record) -> bytes:
        return pack_record(record, self.stream)

    def define(self, channels: Sequence[Channel]) -> bytes:
        """The record that defines those of `channels` that are new; empty if none is."""
        new = [channel for channel in dict.fromkeys(channels) if channel not in self.channel_ids]
        ids = {channel: number for number, channel in enumerate(new, len(self.channel_ids))}
        self.channel_ids |= ids
        return self.record(Record(RecordType.CHANNELS, {"channels": describe_channels(ids)})) if ids else b""

    def frame(self, window: Window, subframes: Sequence[SubFrame]) -> list[bytes]:
        index = bytearray()
        payload: list[bytes] = []
        position = 0
        for unplaced in subframes:
            subframe = with_ids(unplaced, self.channel_ids) if unplaced.members else unplaced
            header = subframe.header._replace(
                channel=self.channel_ids[subframe.channel],
                epoch=window.epoch,
                steady=subframe.header.time + window.offset,
            )
            for channel, count, share in subframe.parts():
                where = share, position, subframe.size, count, subframe.sensor_time, header.time - window.start
                index += ENTRY.pack(self.channel_ids[channel], header.kind, header.codec, *where)
            payload += pack_header(header, self.stream), *subframe.body
            position += subframe.size
        times = window.start, window.end - window.start, window.start + window.offset, window.epoch
        frame = FrameHeader(len(index) // ENTRY.size, ENTRY.size, *times, position, zlib.crc32(index))
        return [pack_header(frame, self.stream) + index, *payload]
