"""Reads a segment file, whether it is finished, still being written, or damaged."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import IO

from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Channel, Message
from smart_recorder.hyperframe.layout import FOOTER, UnsupportedError
from smart_recorder.hyperframe.records import Record, RecordType
from smart_recorder.hyperframe.scanner import Damage, Frame, Scanner, is_footer
from smart_recorder.hyperframe.subframe import SubFrame, first_stamp

ChannelFilter = Callable[[Channel], bool]

_NAME = re.compile(r"(\d+)_-?\d+\.hyf")


def sequence_of(path: Path) -> int:
    return int(path.name.partition("_")[0])


def list_segments(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*.hyf") if _NAME.fullmatch(path.name)), key=sequence_of)


class _FileSource:
    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = file.fileno()
        self.size = os.fstat(self._descriptor).st_size

    def read(self, position: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, position)


class SegmentReader:
    """Holds a segment's table of contents, and decodes from it on demand. It keeps no file open."""

    def __init__(self, path: Path, *, thorough: bool = False) -> None:
        self.path = path
        self.size = 0
        self.run = ""
        self.frames: list[Frame] = []
        self.records: list[Record] = []
        self.damage: list[Damage] = []
        self.closed = False
        self._scanner = Scanner(thorough=thorough)
        self._unindexed: Frame | None = None

    @property
    def channels(self) -> dict[int, Channel]:
        return self._scanner.channels

    @property
    def ends_run(self) -> bool:
        return any(self.records_of(RecordType.END))

    def records_of(self, kind: RecordType) -> Iterator[Record]:
        return (record for record in self.records if record.type == kind)

    def scan(self, *, final: bool = True) -> "SegmentReader":
        """Takes in what was written since the last call. Without `final`, an incomplete end is left for later."""
        with self._open() as source:
            self.size = source.size
            for block in self._scanner.scan(source, final=final):
                if isinstance(block, Frame):
                    self._add(source, block)
                elif isinstance(block, Damage):
                    self.damage.append(block)
                elif block.type not in (RecordType.CHANNELS, RecordType.TIME_INDEX):
                    self.records.append(block)
                    if block.type == RecordType.SEGMENT:
                        self.run = str(block.body.get("run", ""))
        self.closed = self._scanner.has_ended
        return self

    def scan_between(self, start: int, end: int) -> "SegmentReader":
        """Like `scan`, but where there is a time index it reads no hyperframe outside `start` to `end`."""
        with self._open() as source:
            self.size = source.size
            index = self._time_index(source)
            if index is not None:
                for position, begin, _ in index[bisect_left(index, start, key=lambda row: row[2]) :]:
                    if begin > end:
                        break
                    self._scanner.position = position
                    block = next(self._scanner.scan(source, final=True), None)
                    if not isinstance(block, Frame):
                        index = None
                        break
                    self.frames.append(block)
        if index is not None:
            self.closed = True
            return self
        return SegmentReader(self.path).scan()

    def read(self, frame: Frame, wanted: ChannelFilter | None = None) -> list[Message]:
        """A frame's messages in order. A sub-frame that cannot be read is added to `damage`."""
        channels = self.channels
        entries = [
            entry
            for entry in frame.entries
            if wanted is None or entry.channel not in channels or wanted(channels[entry.channel])
        ]
        messages: list[Message] = []
        if entries:
            with self._open() as source:
                for entry in entries:
                    try:
                        messages += self._scanner.messages(source, entry)
                    except DamageError as error:
                        topic = channels[entry.channel].topic if entry.channel in channels else "an unknown topic"
                        damage = Damage(entry.position, entry.size, f"{error}: {entry.messages} messages of {topic}")
                        if damage not in self.damage:
                            self.damage.append(damage)
        messages.sort(key=attrgetter("order"))
        return messages

    def subframes(self, frame: Frame) -> Iterator[tuple[SubFrame, list[Message]]]:
        """Those that can be decoded, as they are stored."""
        with self._open() as source:
            for entry in frame.entries:
                with suppress(DamageError):
                    messages, header = self._scanner.messages(source, entry), self._scanner.peek(source, entry)
                    body = source.read(entry.position + entry.size - header.body_size, header.body_size)
                    yield SubFrame(messages[0].channel, header, [body], first_stamp(messages[0])), messages

    def sizes(self) -> Iterator[tuple[Channel, int, int]]:
        """The channel, time and size of each message that has a sound header. Large ones are not decoded."""
        with self._open() as source:
            for entry in (entry for frame in self.frames for entry in frame.entries):
                with suppress(DamageError):
                    if entry.messages == 1:
                        header = self._scanner.peek(source, entry)
                        yield self.channels[entry.channel], header.time, header.raw_size
                    else:
                        yield from ((m.channel, m.time, len(m.data)) for m in self._scanner.messages(source, entry))

    def _add(self, source: _FileSource, frame: Frame) -> None:
        """Sub-frames that lost their index are joined again, so that their messages can be put in order."""
        if frame.indexed:
            self._unindexed = None
            self.frames.append(frame)
            return
        with suppress(DamageError):  # `read` reports it, unless a later definition makes it readable
            frame.end = max(message.time for message in self._scanner.messages(source, frame.entries[0]))
        group = self._unindexed
        if group and (group.epoch, group.offset) == (frame.epoch, frame.offset):
            group.start, group.end = min(group.start, frame.start), max(group.end, frame.end)
            group.entries += frame.entries
        else:
            self._unindexed = frame
            self.frames.append(frame)

    def _time_index(self, source: _FileSource) -> list[tuple[int, int, int]] | None:
        """None if it is missing or damaged, or if the clock stepped back so that it cannot be searched."""
        footer = source.read(max(0, source.size - FOOTER.size), FOOTER.size)
        if not is_footer(footer):
            return None
        self._scanner.position = FOOTER.unpack(footer)[0]
        record = next(self._scanner.scan(source, final=True), None)
        if not isinstance(record, Record) or record.type != RecordType.TIME_INDEX:
            return None
        try:
            index = [(int(position), int(start), int(end)) for position, start, end in record.body["frames"]]
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        positions, times = [0, *(row[0] for row in index)], [time for row in index for time in row[1:]]
        return index if times == sorted(times) and positions == sorted(set(positions)) else None

    @contextmanager
    def _open(self) -> Iterator[_FileSource]:
        with self.path.open("rb", buffering=0) as file:
            try:
                yield _FileSource(file)
            except UnsupportedError as error:
                raise UnsupportedError(f"{self.path}: {error}") from None
