"""Writes segment files."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.model import Channel
from smart_recorder.hyperframe.packing import StreamBuilder, Window
from smart_recorder.hyperframe.records import Record, RecordType, describe_channels
from smart_recorder.hyperframe.scanner import pack_footer
from smart_recorder.hyperframe.subframe import SubFrame

_MAX_PARTS = os.sysconf("SC_IOV_MAX")


def segment_name(sequence: int, start: int) -> str:
    return f"{sequence:08d}_{start}.hyf"


class SegmentWriter:
    """Appends to a new file. A write that fails leaves the file as it was, and the writer fit only to `abort`."""

    def __init__(
        self,
        path: Path,
        *,
        run: str = "",
        session: str = "",
        clock: str = "log",
        stream: int | None = None,
        extra: Mapping[str, object] | None = None,
        repeat_after: int = 0,
    ) -> None:
        """`extra` holds more keys for the segment record.

        Definitions are repeated after a hyperframe, but only once the file is `repeat_after` times their size.
        """
        self._repeat_after, self._unrepeated = repeat_after, b""
        self.path = path
        self.size = 0
        self._builder = StreamBuilder(stream)
        self.stream = self._builder.stream
        self._frames: list[tuple[int, int, int]] = []
        self._file = path.open("xb", buffering=0)
        try:
            identity = {"run": run, "session": session, "clock": clock, **(extra or {})}
            self.write_record(Record(RecordType.SEGMENT, identity))
            files.sync(path.parent)
        except OSError:
            self.abort()
            path.unlink()
            raise

    def write_record(self, record: Record) -> None:
        self._write([self._builder.record(record)])

    def define(self, channels: Sequence[Channel]) -> None:
        self._write([self._builder.define(channels)])

    def write_window(self, window: Window, subframes: Sequence[SubFrame]) -> None:
        used = (channel for subframe in subframes for channel, _, _ in subframe.parts())
        definitions = self._builder.define([*used, *window.channels])
        lead = b"".join((definitions, *map(self._builder.record, window.records)))
        position = self.size + len(lead)
        frame, repeated = self._builder.frame(window, subframes), self._unrepeated + definitions
        is_due = position + sum(map(len, frame)) >= self._repeat_after * len(repeated)
        self._write([lead, *frame, repeated if is_due else b""])
        self._unrepeated = b"" if is_due else repeated
        self._frames.append((position, window.start, window.end))

    def sync(self) -> None:
        files.sync_open(self._file)

    def close(self) -> None:
        """Adds the time index and makes the file durable."""
        with self._file:
            index = {"frames": self._frames, "channels": describe_channels(self._builder.channel_ids)}
            self._write([self._builder.record(Record(RecordType.TIME_INDEX, index)), pack_footer(self.size)])
            self.sync()

    def abort(self) -> None:
        self._file.close()

    def _write(self, parts: Sequence[bytes]) -> None:
        pending = [memoryview(part) for part in parts if part]
        total = sum(map(len, pending))
        try:
            first = 0
            while first < len(pending):
                written = os.writev(self._file.fileno(), pending[first : first + _MAX_PARTS])
                while first < len(pending) and written >= len(pending[first]):
                    written -= len(pending[first])
                    first += 1
                if written:
                    pending[first] = pending[first][written:]
        except OSError:
            with contextlib.suppress(OSError):  # half a window would be written again, and so twice
                self._file.truncate(self.size)
            raise
        self.size += total
