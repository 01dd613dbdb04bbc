"""Reads one MCAP file. The library's readers cannot go on after damage, or skip messages within a chunk."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from smart_recorder.bags.qos import parse_qos
from smart_recorder.bags.storage import Select, Storage, everything, merge_batches
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER
from smart_recorder.messages.definitions import with_definition

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<HIQQ")
_CHUNK = struct.Struct("<QQQII")
_FOOTER = struct.Struct("<BQQQI")
_MESSAGE_OVERHEAD = _RECORD.size + _MESSAGE.size
_MAX_CHUNK = 1 << 30
_LOOSE_BYTES = 1 << 20
_UNREADABLE = (ValueError, KeyError, struct.error, McapError, zstandard.ZstdError, RuntimeError, OverflowError)


@dataclass
class _Span:
    """A chunk, or a stretch of records outside any chunk."""

    position: int
    size: int
    is_chunk: bool
    start: int = FOREVER
    end: int = 0
    channels: set[int] = field(default_factory=set)
    index_size: int = 0  # of the message indexes that follow a chunk
    records_size: int = 0


def _split(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position < len(data):
        opcode, size = _RECORD.unpack_from(data, position)
        position += _RECORD.size + size
        if position > len(data):
            raise ValueError("a record runs past its chunk")
        yield opcode, data[position - size : position]


def _stream(body: memoryview) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(body))


class McapReader(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size = path.stat().st_size
        if not MAGIC.startswith(self._read(0, len(MAGIC))):
            raise InputError(f"{path} is not an MCAP file")
        self._schemas: dict[int, records.Schema] = {}
        self._channels: dict[int, Channel] = {}
        self._spans: list[_Span] = []
        self._summary_position = 0
        try:
            summarized = self._read_summary()
        except _UNREADABLE as error:
            self._report("summary", error)
            summarized = False
        if not summarized:
            self._schemas, self._channels, self._spans = {}, {}, []
            self.counts.clear()
            self._scan()
        for span in self._spans:
            self._cover(span.start, span.end)

    def messages(self, select: Select = everything) -> Iterator[Message]:
        return merge_batches(
            (span.start, partial(self._load, span, select))
            for span in self._spans
            if any(select(self._channels[number], span.start, span.end) for number in span.channels)
        )

    def sizes(self) -> Iterator[tuple[Channel, int, int]]:
        seen: set[int] = set()
        for span in self._spans:
            # A topic's first size decides its class, and definitions, which the index cannot tell apart, stand near it.
            has_firsts = not span.channels <= seen
            seen |= span.channels
            if not has_firsts and (located := self._locate(span)):
                yield from ((channel, time, size) for _, channel, time, size in located)
            else:
                yield from ((m.channel, m.time, len(m.data)) for m in self._load(span, everything))

    def check_remaining_crcs(self) -> None:
        """That of the whole data section, which few writers fill in."""
        footer = max(0, self._size - _FOOTER.size - len(MAGIC))
        tail = self._read(footer, self._size).ljust(_FOOTER.size, b"\0")
        end = (_FOOTER.unpack_from(tail)[2] or footer) - _RECORD.size - 4
        record = self._read(end, _RECORD.size + 4) if 0 < end < self._size and tail.endswith(MAGIC) else b""
        if record.startswith(_RECORD.pack(Opcode.DATA_END, 4)) and (expected := int.from_bytes(record[-4:], "little")):
            crc = 0
            for position in range(0, end, _LOOSE_BYTES):
                crc = zlib.crc32(self._read(position, min(_LOOSE_BYTES, end - position)), crc)
            if crc != expected:
                self._report(f"byte 0 to {end}", "the data section fails its CRC")

    def _read(self, position: int, size: int) -> bytes:
        with self.path.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), max(0, min(size, self._size - position)), position)

    def _define(self, opcode: int, body: memoryview) -> None:
        if opcode == Opcode.SCHEMA:
            schema = records.Schema.read(_stream(body))
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL and (entry := records.Channel.read(_stream(body))).id not in self._channels:
            schema = self._schemas[entry.schema_id] if entry.schema_id else records.Schema(0, b"", "", "")
            known = schema.encoding != "unknown"
            channel = Channel(
                topic=entry.topic,
                type=schema.name,
                definition=schema.data.decode(errors="surrogateescape") if known else "",
                definition_encoding=schema.encoding if known else "",
                type_hash=entry.metadata.get("topic_type_hash", ""),
                qos=parse_qos(entry.metadata.get("offered_qos_profiles")),
                serialization=entry.message_encoding,
            )
            self._channels[entry.id] = with_definition(channel)
            self.counts[self._channels[entry.id]] += 0

    def _read_summary(self) -> bool:
        """False if the file has no summary, or none that says where every message is."""
        footer_position = self._size - _FOOTER.size - len(MAGIC)
        tail = self._read(footer_position, self._size) if footer_position > 0 else b""
        if not tail.endswith(MAGIC):
            return False
        _, _, position, _, crc = _FOOTER.unpack_from(tail)
        self._summary_position = position
        if not position:
            return False
        summary = self._read(position, footer_position - position)
        if crc and zlib.crc32(tail[: _FOOTER.size - 4], zlib.crc32(summary)) != crc:
            raise ValueError("it fails its CRC")
        entries = sorted(_split(memoryview(summary)), key=lambda entry: entry[0])
        counts: dict[int, int] = {}
        for opcode, body in entries:
            self._define(opcode, body)
            if opcode == Opcode.STATISTICS:
                counts = records.Statistics.read(_stream(body)).channel_message_counts
            elif opcode == Opcode.CHUNK_INDEX:
                index = records.ChunkIndex.read(_stream(body))
                where = index.chunk_start_offset, index.chunk_length, True
                times = index.message_start_time, index.message_end_time
                channels = set(index.message_index_offsets or self._channels)
                self._spans.append(_Span(*where, *times, channels, index.message_index_length, index.uncompressed_size))
        used = set(counts).union(*(span.channels for span in self._spans))
        if not self._ends_data(position) or not counts or not self._spans or not used <= set(self._channels):
            return False
        for number, count in counts.items():
            self.counts[self._channels[number]] += count
        self._spans.sort(key=attrgetter("position"))
        return True

    def _ends_data(self, position: int) -> bool:
        data_end = _RECORD.pack(Opcode.DATA_END, 4)
        return self._read(max(0, position - len(data_end) - 4), len(data_end)) == data_end

    def _scan(self) -> None:
        position = loose = len(MAGIC)
        while True:
            head = self._read(position, _RECORD.size)
            opcode, size = _RECORD.unpack(head) if len(head) == _RECORD.size else (0, 0)
            end = position + _RECORD.size + size
            cut_off = opcode == 0 or end > self._size
            is_last = cut_off or opcode in (Opcode.DATA_END, Opcode.FOOTER)
            if is_last or opcode == Opcode.CHUNK or position - loose > _LOOSE_BYTES:
                self._survey(_Span(loose, position - loose, False))
                loose = position
            if is_last:
                if cut_off:
                    self._report(f"byte {position} of {self._size}", "the file is cut off, or unreadable from here")
                elif opcode == Opcode.DATA_END and self._summary_position not in (0, end):
                    self._report(
                        f"byte {end}", "the file is not as long as it was written: records are missing or repeated"
                    )
                return
            if opcode == Opcode.CHUNK:
                self._survey(_Span(position, end - position, True))
                loose = end
            position = end

    def _survey(self, span: _Span) -> None:
        if messages := self._load(span, everything):
            span.start, span.end = messages[0].time, messages[-1].time
            present = {message.channel for message in messages}
            span.channels = {number for number, channel in self._channels.items() if channel in present}
            self.counts.update(message.channel for message in messages)
            self._spans.append(span)

    def _load(self, span: _Span, select: Select) -> list[Message]:
        messages = []
        try:
            for opcode, body in self._records(span, select):
                if opcode != Opcode.MESSAGE:
                    self._define(opcode, body)
                    continue
                number, _, time, publish_time = _MESSAGE.unpack_from(body)
                if (channel := self._channels.get(number)) is None:
                    self._report(f"byte {span.position}", f"channel {number} has no definition")
                elif select(channel, time, time):
                    signed = publish_time - (publish_time >> 63 << 64)
                    messages.append(Message(channel, time, bytes(body[_MESSAGE.size :]), signed))
        except _UNREADABLE as error:
            self._report(f"byte {span.position}", f"{span.size} bytes are unreadable ({error})")
        messages.sort(key=attrgetter("time"))
        return messages

    def _records(self, span: _Span, select: Select) -> Iterator[tuple[int, memoryview]]:
        if not span.is_chunk:
            return _split(memoryview(self._read(span.position, span.size)))
        head = self._read(span.position + _RECORD.size, _CHUNK.size + 16)
        _, _, raw_size, crc, name_size = _CHUNK.unpack_from(head)
        compression = head[_CHUNK.size : _CHUNK.size + name_size]
        position = span.position + _RECORD.size + _CHUNK.size + name_size + 8
        if raw_size > _MAX_CHUNK:
            raise ValueError(f"a chunk of {raw_size} bytes is over the limit of {_MAX_CHUNK}")
        if not compression and max(raw_size, span.records_size) > span.size:
            raise ValueError("a chunk claims more bytes than it has")
        if not compression and not crc and (located := self._locate(span)):  # nothing to check, so read what is wanted
            wanted = [(offset, size) for offset, channel, time, size in located if select(channel, time, time)]
            if sum(size + 4096 for _, size in wanted) < raw_size:
                return self._pick(position, wanted)
        data = self._read(position, span.position + span.size - position)
        if compression == b"zstd":
            if zstandard.frame_content_size(data) not in (raw_size, -1):
                raise ValueError("the chunk's size and its zstd frame disagree")
            data = zstandard.decompress(data, raw_size)
        elif compression == b"lz4":
            data = lz4.frame.decompress(data)
        elif compression:
            raise ValueError(f"unknown compression {compression!r}")
        if crc and zlib.crc32(data) != crc:
            raise ValueError("the chunk fails its CRC")
        return _split(memoryview(data))

    def _pick(self, position: int, wanted: list[tuple[int, int]]) -> Iterator[tuple[int, memoryview]]:
        with self.path.open("rb", buffering=0) as file:
            for offset, size in wanted:
                yield from _split(memoryview(os.pread(file.fileno(), size + _MESSAGE_OVERHEAD, position + offset)))

    def _locate(self, span: _Span) -> list[tuple[int, Channel, int, int]]:
        """Offset, channel, time and size of a chunk's messages, from its indexes. Empty if those cannot be used.

        A size is the distance to the next message, so it includes any definition that stands between the two.
        """
        try:
            places = sorted(
                (offset, int.from_bytes(body[:2], "little"), time)
                for _, body in _split(memoryview(self._read(span.position + span.size, span.index_size)))
                for time, offset in struct.iter_unpack("<QQ", body[6:])
            )
            ends = [*(offset for offset, _, _ in places[1:]), span.records_size]
            located = [
                (offset, self._channels[number], time, end - offset - _MESSAGE_OVERHEAD)
                for (offset, number, time), end in zip(places, ends, strict=False)
            ]
        except _UNREADABLE:
            return []
        return located if all(size >= 0 and span.start <= time <= span.end for _, _, time, size in located) else []
