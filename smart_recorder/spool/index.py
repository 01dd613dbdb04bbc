"""A table of contents of the spool, kept up to date while the recorder writes."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from smart_recorder.hyperframe.records import RecordType
from smart_recorder.hyperframe.scanner import Frame
from smart_recorder.hyperframe.segment_reader import SegmentReader, list_segments, sequence_of
from smart_recorder.spool.folders import RUN_NAME, OutputFolder

Position = tuple[int, int]  # a segment's sequence, and the number of a frame in it


class Segment(SegmentReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.sequence = sequence_of(path)
        self.session = self.clock = ""
        self.is_final = False

    @property
    def span(self) -> tuple[int, int] | None:
        """In steady time."""
        if not self.frames:
            return None
        return self.frames[0].start + self.frames[0].offset, self.frames[-1].end + self.frames[-1].offset

    def overlaps(self, begin: int, end: int) -> bool:
        span = self.span
        return span is not None and span[0] <= end and begin <= span[1]


def frames_from(segments: Sequence[Segment], position: Position) -> Iterator[tuple[Segment, Frame, Position]]:
    """Each frame at or after `position`, with the position that follows it."""
    for segment in segments:
        if segment.sequence >= position[0]:
            for number in range(position[1] if segment.sequence == position[0] else 0, len(segment.frames)):
                yield segment, segment.frames[number], (segment.sequence, number + 1)


class Spool:
    def __init__(self, output: OutputFolder) -> None:
        self.segments: list[Segment] = []
        self._output = output

    def refresh(self, *, final: bool = False) -> None:
        """`final` says that no recorder is writing, so that an incomplete end will stay so."""
        known = {segment.path.name: segment for segment in self.segments}
        paths = self._output.segments()
        segments: list[Segment] = []
        for path in paths:
            segment = known.get(path.name) or Segment(path)
            segment.path = path
            with contextlib.suppress(FileNotFoundError):  # the recorder removes a segment that it could not fill
                if not segment.is_final:
                    is_final = final or path is not paths[-1]
                    segment.scan(final=is_final)
                    segment.is_final = is_final or segment.closed
                    self._identify(segment, segments[-1] if segments else None)
                segments.append(segment)
        self.segments = segments

    def of_run(self, run: str) -> list[Segment]:
        return [segment for segment in self.segments if segment.run == run]

    def latched_cache_folder(self, run: str) -> Path:
        return self._output.state / run / "latched"

    def with_latched_cache(self, run: str) -> list[Segment]:
        """A run's segments, and in place of pruned ones the latched messages that they held."""
        present = {segment.sequence: segment for segment in self.of_run(run)}
        for path in list_segments(self.latched_cache_folder(run)):
            if sequence_of(path) not in present:
                with contextlib.suppress(FileNotFoundError):  # merged into another just now
                    cached = Segment(path)
                    cached.scan()
                    present[cached.sequence] = cached
        return [present[sequence] for sequence in sorted(present)]

    @staticmethod
    def _identify(segment: Segment, previous: Segment | None) -> None:
        """A segment whose first record is missing or damaged is taken to continue the one before."""
        record = next(segment.records_of(RecordType.SEGMENT), None)
        if record and RUN_NAME.fullmatch(segment.run):
            segment.session, segment.clock = str(record.body.get("session")), str(record.body.get("clock"))
        else:
            segment.run, segment.session, segment.clock = (
                (previous.run, previous.session, previous.clock) if previous else ("", "", "")
            )
