"""Reads one MCAP file. The library's readers cannot go on after damage, or skip messages within a chunk."""

import os
import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path

from mcap import records
from mcap.opcode import Opcode

from smart_recorder.bags.batching import follow_one_another
from smart_recorder.bags.mcap.batches import batch_in
from smart_recorder.bags.mcap.records import (
    CHUNK_HEAD_SIZE,
    FOOTER,
    MAGIC,
    MESSAGE,
    RECORD,
    UNREADABLE,
    ChunkHead,
    chunk_head,
    chunk_start,
    expand_chunk,
    split,
    split_without,
    stream,
)
from smart_recorder.bags.mcap.scanner import GAP, Place, Scanner
from smart_recorder.bags.mcap.side_data import add_attachment, add_metadata
from smart_recorder.bags.qos import parse_qos
from smart_recorder.bags.ros1.reader import LATCHED
from smart_recorder.bags.storage import Select, Storage, everything, merge_batches, selecting
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.side_data import SideData
from smart_recorder.core.units import FOREVER

_MESSAGE_OVERHEAD = RECORD.size + MESSAGE.size
_LOOSE_BYTES = 1 << 20
_LOOSE_RECORDS = Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE
_ROS2_KEYS = "offered_qos_profiles", "topic_type_hash"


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
    ends_in_doubt: bool = False


@dataclass
class _Definitions:
    """The first record with each id."""

    schemas: dict[int, records.Schema] = field(default_factory=dict)
    channels: dict[int, records.Channel] = field(default_factory=dict)

    def add(self, opcode: int, body: memoryview) -> None:
        if opcode == Opcode.SCHEMA:
            schema = records.Schema.read(stream(body))
            self.schemas.setdefault(schema.id, schema)
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(stream(body))
            self.channels.setdefault(channel.id, channel)

    def has(self, number: int) -> bool:
        return number in self.channels and (not (schema := self.channels[number].schema_id) or schema in self.schemas)


class McapReader(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size = path.stat().st_size
        self._channels: dict[int, Channel] = {}
        self._channel_metadata: dict[str, dict[str, str]] = {}
        self._spans: list[_Span] = []
        self._side_places: list[Place] = []
        self._side_data: SideData | None = None
        self._profile = self._library = ""
        self._summary_position = 0
        if not MAGIC.startswith(self._read(0, len(MAGIC))):
            self._report("byte 0", "the start of the file is damaged")
        try:
            summarized = self._read_summary()
        except UNREADABLE as error:
            self._report("summary", error)
            summarized = False
        if not summarized:
            self._scan()
        for span in self._spans:
            self._cover(span.start, span.end)

    def messages(self, select: Select = everything) -> Iterator[Message]:
        return merge_batches(
            (span.start, partial(self._load, span, select))
            for span in self._spans
            if any(select(self._channels[number], span.start, span.end) for number in span.channels)
        )

    def batches(self, channels: Sequence[Channel], start: int = -FOREVER, end: int = FOREVER) -> Iterator[Batch]:
        select, wanted = selecting(channels, start, end), set(channels)
        spans = [s for s in self._spans if any(select(self._channels[n], s.start, s.end) for n in s.channels)]
        if not follow_one_another([(span.start, span.end) for span in spans]):
            yield from super().batches(channels, start, end)
            return
        for span in spans:
            try:
                batch = batch_in(self._plain_records(span), self._channels)
            except UNREADABLE:
                batch = Batch.of(self._load(span, select))
            times = batch.rows["time"]
            if batch := batch[batch.mask(wanted.__contains__) & (start <= times) & (times <= end)]:
                yield batch

    def _plain_records(self, span: _Span) -> bytes:
        """Raises ValueError for what `_load` reads better: damage, and large messages that it can skip on disk."""
        if not span.is_chunk:
            return self._read(span.position, span.size)
        head = self._head(span)
        if span.ends_in_doubt or span.records_size not in (0, head.raw_size):
            raise ValueError("the chunk may be damaged")
        if not head.compression and not head.crc and 0 < span.index_size < head.raw_size // 256:
            raise ValueError("its messages are large")
        return expand_chunk(head, self._stored(span, head))

    def sizes(self, select: Select = everything, *, exact: bool = True) -> Iterator[tuple[Channel, int, int]]:
        """An index cannot tell a message from a definition behind it, so it serves only where none can stand.

        libmcap defines a channel once, just before its first message. We define it once, at any point before that.
        """
        is_libmcap, is_ours = self._library.startswith("libmcap"), self._library.startswith("smart_recorder")
        undefined, unseen = set(self._channels), set(self._channels)
        for span in self._spans:
            if not any(select(self._channels[number], span.start, span.end) for number in span.channels):
                unseen -= span.channels
                continue
            if exact:
                may_define = bool(span.channels & undefined) if is_libmcap else bool(undefined) or not is_ours
            else:  # a topic's first size decides its class
                may_define = bool(span.channels & unseen)
                unseen -= span.channels
            if not may_define and (located := self._locate(span)):
                yield from ((channel, time, size) for _, channel, time, size in located)
                continue
            for opcode, body in self._sound_records(span):
                if opcode == Opcode.CHANNEL:
                    undefined.discard(int.from_bytes(body[:2], "little"))
                elif opcode == Opcode.MESSAGE:
                    number, _, time, _ = MESSAGE.unpack_from(body)
                    if channel := self._channels.get(number):
                        yield channel, time, len(body) - MESSAGE.size

    def side_data(self) -> SideData:
        if self._side_data is None:
            self._side_data = SideData(channel_metadata=self._channel_metadata)
            for place in self._side_places:
                is_metadata = place.opcode == Opcode.METADATA
                add = add_metadata if is_metadata else add_attachment
                try:
                    add(self._side_data, self.path, place)
                except UNREADABLE as error:
                    what = "a metadata record" if is_metadata else "an attachment"
                    self._report(f"byte {place.position}", f"{what} is unreadable ({error})")
        return self._side_data

    def check_remaining_crcs(self) -> None:
        """Those of the attachments, and that of the whole data section, which few writers fill in."""
        self.side_data()
        end, expected = self._data_crc()
        if expected:
            crc = 0
            for position in range(0, end, _LOOSE_BYTES):
                crc = zlib.crc32(self._read(position, min(_LOOSE_BYTES, end - position)), crc)
            if crc != expected:
                self._report(f"byte 0 to {end}", "the data section fails its CRC")

    def has_crcs(self) -> bool:
        with suppress(*UNREADABLE):
            return bool(self._data_crc()[1]) or all(span.is_chunk and self._head(span).crc for span in self._spans)
        return False

    def _data_crc(self) -> tuple[int, int]:
        """Returns where the data section ends, and its CRC, which is 0 if it has none."""
        footer = max(0, self._size - FOOTER.size - len(MAGIC))
        tail = self._read(footer, self._size).ljust(FOOTER.size, b"\0")
        end = (FOOTER.unpack_from(tail)[2] or footer) - RECORD.size - 4
        record = self._read(end, RECORD.size + 4) if 0 < end < self._size and tail.endswith(MAGIC) else b""
        return end, int.from_bytes(record[-4:], "little") if record.startswith(RECORD.pack(Opcode.DATA_END, 4)) else 0

    def _read(self, position: int, size: int) -> bytes:
        with self.path.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), max(0, min(size, self._size - position)), min(position, self._size))

    def _places(self, start: int, end: int) -> Iterator[Place]:
        with self.path.open("rb", buffering=0) as file:
            yield from Scanner(file.fileno(), start, min(end, self._size)).places()

    def _add_channel(self, entry: records.Channel, schemas: dict[int, records.Schema]) -> None:
        schema = schemas.get(entry.schema_id) or records.Schema(0, b"", "", "")
        known = schema.encoding != "unknown"
        try:
            qos = parse_qos(entry.metadata.get("offered_qos_profiles"))
        except ValueError:
            self.note_not_kept(f"the QoS of {entry.topic} is not in rosbag2's form, and is left out")
            qos = ()
        if not qos and entry.metadata.get("latching", "").lower() in ("1", "true"):  # as the ros1 profile says it
            qos = (LATCHED,)
        channel = Channel(
            topic=entry.topic,
            type=schema.name,
            definition=schema.data.decode(errors="surrogateescape") if known else "",
            definition_encoding=schema.encoding if known else "",
            type_hash=entry.metadata.get("md5sum" if entry.message_encoding == "ros1" else "topic_type_hash", ""),
            qos=qos,
            serialization=entry.message_encoding,
        )
        self._channels[entry.id] = channel
        self.counts[self._channels[entry.id]] += 0
        for key, value in entry.metadata.items():
            if (
                key not in _ROS2_KEYS
                and self._channel_metadata.setdefault(entry.topic, {}).setdefault(key, value) != value
            ):
                self.note_not_kept(
                    f"the channel metadata of {entry.topic} has several values for '{key}', and only the first is kept"
                )

    def _read_summary(self) -> bool:
        """False if the file has no summary, or none that says where every message is and what it means."""
        footer_position = self._size - FOOTER.size - len(MAGIC)
        tail = self._read(footer_position, self._size) if footer_position > 0 else b""
        if not tail.endswith(MAGIC):
            return False
        _, _, position, _, crc = FOOTER.unpack_from(tail)
        self._summary_position = position
        data_end = RECORD.pack(Opcode.DATA_END, 4)
        if not position or self._read(max(0, position - len(data_end) - 4), len(data_end)) != data_end:
            return False
        summary = self._read(position, footer_position - position)
        if crc and zlib.crc32(tail[: FOOTER.size - 4], zlib.crc32(summary)) != crc:
            raise ValueError("it fails its CRC")
        definitions, spans = _Definitions(), []
        counts: dict[int, int] = {}
        for opcode, body in split(summary):
            definitions.add(opcode, body)
            if opcode == Opcode.STATISTICS:
                counts = records.Statistics.read(stream(body)).channel_message_counts
            elif opcode == Opcode.CHUNK_INDEX:
                index = records.ChunkIndex.read(stream(body))
                where = index.chunk_start_offset, index.chunk_length, True
                times = index.message_start_time, index.message_end_time
                channels = set(index.message_index_offsets)
                spans.append(_Span(*where, *times, channels, index.message_index_length, index.uncompressed_size))
        used = set(counts).union(definitions.channels, *(span.channels for span in spans))
        if not counts or not spans or not all(map(definitions.has, used)):
            return False
        spans.sort(key=attrgetter("position"))
        between = self._between(spans, position)
        if between is None:
            return False
        for place in between:
            self._note(place)
        for entry in definitions.channels.values():
            self._add_channel(entry, definitions.schemas)
        for number, count in counts.items():
            self.counts[self._channels[number]] += count
        for span in spans:
            span.channels = span.channels or used
        self._spans = [span for span in spans if span.records_size]
        return True

    def _between(self, spans: list[_Span], data_end: int) -> list[Place] | None:
        """The records outside the listed chunks, which need not be in any index. None if messages are among them."""
        starts = [len(MAGIC), *(span.position + span.size + span.index_size for span in spans)]
        places = []
        for start, end in zip(starts, [*(span.position for span in spans), data_end], strict=True):
            if start > end:
                return None
            for place in self._places(start, end) if start < end else ():
                if place.opcode in (Opcode.MESSAGE, Opcode.CHUNK):
                    return None
                places.append(place)
        return places

    def _note(self, place: Place) -> None:
        """Takes in a record that holds no messages."""
        if place.opcode in (Opcode.METADATA, Opcode.ATTACHMENT):
            self._side_places.append(place)
        elif place.opcode == Opcode.HEADER:
            with suppress(*UNREADABLE):
                header = records.Header.read(stream(self._read(place.position + RECORD.size, 1024)))
                self._profile, self._library = header.profile, header.library
        elif place.opcode == GAP and place.end < self._size:
            self._report(f"byte {place.position}", f"{place.end - place.position} bytes are unreadable")

    def _scan(self) -> None:
        spans: list[_Span] = []
        summary: list[_Span] = []
        target, last = spans, Place(GAP, min(len(MAGIC), self._size), self._size)
        for last in self._places(len(MAGIC), self._size):
            self._note(last)
            opcode, position, end, in_doubt = last
            if opcode == Opcode.CHUNK:
                spans.append(_Span(position, end - position, True, ends_in_doubt=in_doubt))
            elif opcode in _LOOSE_RECORDS and not in_doubt:
                group = spans if opcode == Opcode.MESSAGE else target
                span = group[-1] if group else None
                if span and not span.is_chunk and span.position + span.size == position and span.size < _LOOSE_BYTES:
                    span.size = end - span.position
                else:
                    group.append(_Span(position, end - position, False))
            elif opcode == Opcode.DATA_END:
                target = summary
                if self._summary_position not in (0, end):
                    cause = "the file is not as long as it was written: records are missing or repeated"
                    self._report(f"byte {end}", cause)
        if last.opcode != Opcode.FOOTER or last.end + len(MAGIC) > self._size:
            position = last.position if last.opcode == GAP else last.end
            self._report(f"byte {position} of {self._size}", "the file is cut off, or unreadable from here")
        elif extra := self._size - last.end - len(MAGIC):
            self._report(f"byte {self._size - extra}", f"{extra} bytes follow the end of the file, and were not read")
        self._survey([*spans, *summary])

    def _survey(self, spans: list[_Span]) -> None:
        """Counts the messages, and finds their definitions wherever they stand."""
        definitions, damaged = _Definitions(), []
        counts: Counter[int] = Counter()
        for span in spans:
            if not (found := self._sound_records(span)) and span.is_chunk:
                damaged.append(span)
            for opcode, body in found:
                if opcode == Opcode.MESSAGE:
                    number, _, time, _ = MESSAGE.unpack_from(body)
                    counts[number] += 1
                    span.channels.add(number)
                    span.start, span.end = min(span.start, time), max(span.end, time)
                    continue
                try:
                    definitions.add(opcode, body)
                except UNREADABLE as error:
                    self._report(f"byte {span.position}", f"a definition is unreadable ({error})")
        if lacking := [number for number in counts if not definitions.has(number)]:
            self._salvage_definitions(damaged, lacking, definitions)
            self._name_lost_channels(spans, definitions)
        for entry in definitions.channels.values():
            self._add_channel(entry, definitions.schemas)
            self.counts[self._channels[entry.id]] += counts[entry.id]
        for span in spans:
            span.channels.intersection_update(self._channels)
        self._spans = [span for span in spans if span.channels]
        for number in lacking:
            if number not in self._channels:
                self._report(f"channel {number}", f"it has no definition, so its {counts[number]} messages are lost")
            elif not definitions.has(number):
                self._report(f"channel {number}", f"the type of {self._channels[number].topic} is lost")

    def _salvage_definitions(self, damaged: list[_Span], lacking: list[int], definitions: _Definitions) -> None:
        """Most writers define a channel only once, so one bad chunk would otherwise cost all its later messages."""
        salvaged = _Definitions(dict(definitions.schemas), dict(definitions.channels))
        for span in damaged:
            with suppress(*UNREADABLE):
                head = self._head(span)
                for opcode, body in split(chunk_start(head, self._stored(span, head))):
                    salvaged.add(opcode, body)
        definitions.schemas = salvaged.schemas
        for number in filter(salvaged.has, lacking):
            entry = definitions.channels[number] = salvaged.channels[number]
            self._report(f"channel {number}", f"the definition of {entry.topic} was taken from a damaged chunk")

    def _name_lost_channels(self, spans: list[_Span], definitions: _Definitions) -> None:
        """Messages that a CRC vouches for are worth keeping without their topic, which their owner can often guess."""
        for span in spans:
            lost = span.channels.difference(definitions.channels)
            for number in sorted(lost) if lost and span.is_chunk and self._head(span).crc else ():
                topic, encoding = f"/unknown/channel_{number}", "cdr" if self._profile == "ros2" else "unknown"
                definitions.schemas[-1] = records.Schema(-1, b"", "", "unknown/msg/Unknown")
                definitions.channels[number] = records.Channel(number, topic, encoding, {}, -1)
                self._report(f"channel {number}", f"its definition is lost, so its messages are given as {topic}")

    def _head(self, span: _Span) -> ChunkHead:
        return chunk_head(self._read(span.position, CHUNK_HEAD_SIZE))

    def _load(self, span: _Span, select: Select) -> list[Message]:
        messages, is_numbered = [], False
        for opcode, body in self._sound_records(span, select):
            if opcode == Opcode.MESSAGE:
                number, sequence, time, publish_time = MESSAGE.unpack_from(body)
                if (channel := self._channels.get(number)) is None:
                    self._report(f"channel {number}", "it has messages but no definition")
                elif select(channel, time, time):
                    signed = publish_time - (publish_time >> 63 << 64)
                    messages.append(Message(channel, time, bytes(body[MESSAGE.size :]), signed))
                    is_numbered = is_numbered or sequence != 0
        if is_numbered:
            self.note_not_kept("the sequence numbers of MCAP messages are left out")
        messages.sort(key=attrgetter("time"))
        return messages

    def _sound_records(self, span: _Span, select: Select | None = None) -> list[tuple[int, memoryview]]:
        """It may leave out what `select` does not want. Without a CRC, the last record before damage is dropped."""
        found = []
        try:
            for opcode, body in self._records(span, select):
                if opcode == Opcode.MESSAGE and len(body) < MESSAGE.size:
                    raise ValueError("a message is shorter than its header")
                found.append((opcode, body))
        except UNREADABLE as error:
            self._report(f"byte {span.position}", f"{span.size} bytes are unreadable ({error})")
            return found[:-1]
        is_in_doubt = span.ends_in_doubt and not self._head(span).crc
        return found[:-1] if is_in_doubt else found

    def _records(self, span: _Span, select: Select | None) -> Iterator[tuple[int, memoryview]]:
        if not span.is_chunk:
            return split(self._read(span.position, span.size))
        head = self._head(span)
        if span.records_size not in (0, head.raw_size):
            raise ValueError("the chunk and its index disagree")
        if not head.compression and head.raw_size > span.size:
            raise ValueError("a chunk claims more bytes than it has")
        if select and not head.compression and not head.crc and (located := self._locate(span)):
            wanted = [(offset, size) for offset, channel, time, size in located if select(channel, time, time)]
            if sum(size + 4096 for _, size in wanted) < head.raw_size:  # nothing to check, so read what is wanted
                return self._pick(span.position + head.offset, wanted)
        content = expand_chunk(head, self._stored(span, head))
        if select and not span.ends_in_doubt:
            unwanted = {n for n in span.channels if not select(self._channels[n], span.start, span.end)}
            with suppress(*UNREADABLE):  # the slow way saves what comes before the damage
                return iter(split_without(content, unwanted))
        return split(content)

    def _stored(self, span: _Span, head: ChunkHead) -> bytes:
        return self._read(span.position + head.offset, min(head.stored_size, span.size - head.offset))

    def _pick(self, position: int, wanted: list[tuple[int, int]]) -> Iterator[tuple[int, memoryview]]:
        with self.path.open("rb", buffering=0) as file:
            for offset, size in wanted:
                yield from split(os.pread(file.fileno(), size + _MESSAGE_OVERHEAD, position + offset))

    def _locate(self, span: _Span) -> list[tuple[int, Channel, int, int]]:
        """Offset, channel, time and size of a chunk's messages, from its indexes. Empty if those cannot be used.

        A size is the distance to the next message, so it includes any definition that stands between the two.
        """
        try:
            places = sorted(
                (offset, int.from_bytes(body[:2], "little"), time)
                for _, body in split(self._read(span.position + span.size, span.index_size))
                for time, offset in struct.iter_unpack("<QQ", body[6:])
            )
            ends = [*(offset for offset, _, _ in places[1:]), span.records_size]
            located = [
                (offset, self._channels[number], time, end - offset - _MESSAGE_OVERHEAD)
                for (offset, number, time), end in zip(places, ends, strict=False)
            ]
        except UNREADABLE:
            return []
        return located if all(size >= 0 and span.start <= time <= span.end for _, _, time, size in located) else []
