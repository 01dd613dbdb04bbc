"""Writes windows to the spool, in rolling segments."""

import contextlib
import logging
import time
from collections.abc import Sequence

from smart_recorder.config.schema import Spool
from smart_recorder.core import files
from smart_recorder.hyperframe.packing import Window
from smart_recorder.hyperframe.records import Record, RecordType
from smart_recorder.hyperframe.segment.writer import SegmentWriter, segment_name
from smart_recorder.hyperframe.subframe import SubFrame
from smart_recorder.spool import boot
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.page_cache import PageCache

log = logging.getLogger(__name__)


class SpoolWriter:
    """After an OSError it can be used again: the next window goes into a new segment."""

    def __init__(self, output: OutputFolder, settings: Spool, *, sequence: int, session: str, clock: str) -> None:
        self._output, self._settings = output, settings
        self._sequence, self._session, self._clock = sequence, session, clock
        self._segment: SegmentWriter | None = None
        self._opened = 0.0
        self._run = ""
        self._last_time = 0
        self._is_marked = False
        self._page_cache = PageCache()
        self.removals = 0  # how often files that may have held latched messages were found gone

    def write(self, run: str, window: Window, subframes: Sequence[SubFrame]) -> None:
        self._notice_removal()
        if run != self._run:
            self.end_run()
            with contextlib.suppress(OSError):  # reserves the name; the restorer reports an unwritable output
                files.make_folder(self._output.root / run)
            self._run = run
        if self._segment and (
            self._segment.size >= self._settings.segment_size
            or time.monotonic() - self._opened >= self._settings.segment_time
        ):
            self._close()
        is_new = self._segment is None
        segment = self._open(window.start)
        try:
            segment.write_window(window, subframes)
        except OSError:
            self._abort()
            if is_new:  # or each retry would leave an empty segment
                segment.path.unlink()
            raise
        self._last_time = window.end

    def sync(self) -> None:
        try:
            if self._segment:
                self._segment.sync()
                self._page_cache.note_synced(self._segment.path, self._segment.size)
        except OSError as error:
            self.removals += isinstance(error, FileNotFoundError)
            self._abort()
            raise

    def end_run(self) -> None:
        """Writes the mark that tells a clean stop from a crash."""
        if self._run:
            self._notice_removal()
            try:
                self._open(self._last_time).write_record(Record(RecordType.END, {}))
            finally:
                self._close()
            self._run = ""

    def _notice_removal(self) -> None:
        if self._segment and not self._segment.path.is_file():
            log.warning("%s was deleted while it was being written", self._segment.path)
            self._abort()
            self.removals += 1
        if not self._output.latched_marker.exists():
            self.removals += self._is_marked
            self._is_marked = False
            with contextlib.suppress(OSError):  # the restorer reports an unwritable output
                files.make_folder(self._output.state)
                self._output.latched_marker.touch()
        self._is_marked = self._is_marked or self._output.latched_marker.exists()

    def _open(self, start: int) -> SegmentWriter:
        if self._segment is None:
            path = self._output.spool / segment_name(self._sequence, start)
            self._sequence += 1
            files.make_folder(path.parent)
            host = {"boot": boot.boot_id(), "booted": boot.boot_time()}
            self._segment = SegmentWriter(path, run=self._run, session=self._session, clock=self._clock, extra=host)
            self._opened = time.monotonic()
        return self._segment

    def _close(self) -> None:
        segment, self._segment = self._segment, None
        if segment:
            segment.close()
            self._page_cache.note_synced(segment.path, segment.size)

    def _abort(self) -> None:
        if self._segment:
            with contextlib.suppress(OSError):
                self._segment.sync()
            self._segment.abort()
            self._segment = None
