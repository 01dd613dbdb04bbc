"""Writes messages into a folder of segments."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.side_data import SideData
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.bundling import BUNDLE_BYTES
from smart_recorder.hyperframe.clocks import SensorClocks
from smart_recorder.hyperframe.packing import MAX_WINDOW_BYTES, MAX_WINDOW_MESSAGES, Precoded, Window, WindowCoder
from smart_recorder.hyperframe.records import FOLLOWS, Record, RecordType
from smart_recorder.hyperframe.segment.side_data import SIDE_DATA, store_side_data
from smart_recorder.hyperframe.segment.writer import SegmentWriter, segment_name
from smart_recorder.hyperframe.shortening import Piece, code_in_pieces
from smart_recorder.hyperframe.subframe import SubFrame

SEGMENT_SIZE = 64 * 10**6

# A window has at least this length and, with `best`, `BUNDLE_BYTES`: slow topics need long runs.
_WINDOW = SECOND
_REPEAT_AFTER = 50  # until then, the time index has the only second copy of the definitions
_MAX_SEGMENT_SIZE = 1 << 30
_MAX_FRAMES = 100_000  # which keeps the time index within a record's limit


class ArchiveWriter:
    """It numbers the messages anew, in the order in which they are written."""

    def __init__(
        self, folder: Path, *, codec: str = "best", segment_size: int = SEGMENT_SIZE, precoded: Precoded | None = None
    ) -> None:
        files.make_folder(folder)
        self._folder, self._codec, self._segment_size = folder, codec, min(segment_size, _MAX_SEGMENT_SIZE)
        self._is_compact = codec == "best"
        self._window_bytes = min(BUNDLE_BYTES, segment_size) if self._is_compact else 0
        self._coder, self._clocks = WindowCoder(precoded), SensorClocks()
        self._segment: SegmentWriter | None = None
        self._last_stream: int | None = None
        self._window: Window | None = None
        self._messages: list[Message] = []
        self._channels: list[Channel] = []
        self._sequence = self._order = self._bytes = self._frames = 0
        self._side_data: dict[str, object] = {}

    def write_side_data(self, side_data: SideData) -> list[str]:
        """Call it once, before any message. Returns a line for each thing that is not kept, as `BagWriter` does."""
        if side_data:
            self._side_data = {SIDE_DATA: store_side_data(self._folder, side_data)}
        return []

    def add_channel(self, channel: Channel) -> None:
        """Lists a topic even if no message follows."""
        self._channels.append(channel)

    def write(self, message: Message) -> None:
        window, time = self._window, message.time
        if window is None:
            window = Window(time, time)
        elif time < window.end:
            self._flush(window)
            step = Record(RecordType.CLOCK_STEP, {"epoch": window.epoch + 1, "step": time - window.end})
            window = Window(time, time, window.epoch + 1, window.offset + window.end - time, records=[step])
        elif (
            (time - window.start >= _WINDOW and self._bytes >= self._window_bytes)
            or self._bytes >= MAX_WINDOW_BYTES
            or len(self._messages) >= MAX_WINDOW_MESSAGES
        ):
            self._flush(window)
            window = Window(time, time, window.epoch, window.offset)
        window.end = time
        self._messages.append(message._replace(order=self._order))
        self._window, self._order, self._bytes = window, self._order + 1, self._bytes + len(message.data)

    def close(self) -> None:
        if self._window:
            self._flush(self._window)
        segment = self._segment or self._open(0)
        segment.define(self._channels)
        for record in (*self._clocks.records(final=True), Record(RecordType.END, {})):
            segment.write_record(record)
        segment.close()
        self._segment = self._window = None

    def abort(self) -> None:
        if self._segment:
            self._segment.abort()

    def _flush(self, window: Window) -> None:
        for piece in code_in_pieces(self._messages, self._encode):
            self._write_piece(replace(window, start=piece.messages[0].time, end=piece.messages[-1].time), piece)
            window.records = []
        self._messages, self._bytes = [], 0

    def _encode(self, messages: Sequence[Message]) -> list[SubFrame]:
        return self._coder.encode_compactly(messages) if self._is_compact else self._coder.encode(messages, self._codec)

    def _write_piece(self, window: Window, piece: Piece) -> None:
        if self._segment and (self._segment.size >= self._segment_size or self._frames >= _MAX_FRAMES):
            for record in self._clocks.records():
                self._segment.write_record(record)
            self._segment.close()
            self._segment = None
        segment = self._segment or self._open(window.start)
        if self._sequence == 1:  # definitions compress far better in one record
            window.channels = self._channels
        segment.write_window(window, piece.subframes)
        self._clocks.add(piece.messages)
        self._frames += 1

    def _open(self, start: int) -> SegmentWriter:
        path = self._folder / segment_name(self._sequence, start)
        extra = {FOLLOWS: self._last_stream, **self._side_data}
        self._segment = SegmentWriter(path, extra=extra, repeat_after=_REPEAT_AFTER * self._is_compact)
        self._last_stream = self._segment.stream
        self._sequence, self._frames = self._sequence + 1, 0
        return self._segment
