"""Copies a run's small topics from the spool to its continuous bag, a batch at a time."""

import time
from collections.abc import Sequence
from pathlib import Path

from smart_recorder.config.schema import Config
from smart_recorder.core.units import SECOND, nanoseconds
from smart_recorder.restorer.continuous import Continuous
from smart_recorder.restorer.journal import Journal
from smart_recorder.restorer.problems import Problems
from smart_recorder.spool.index import Position, Segment, frames_from

_SYNC_PERIOD = 0.5


class SmallTopics:
    def __init__(self, folder: Path, scratch: Path, journal: Journal, config: Config, problems: Problems) -> None:
        self.bag: Continuous | None = None
        self._folder, self._scratch, self._journal = folder, scratch, journal
        self._config, self._problems = config, problems
        self._copied = self._synced = (-1, 0)
        self._synced_at = 0.0

    def has_reached(self, position: Position) -> bool:
        return not self._config.keeps_small_topics or self._synced >= position

    def copy(self, segments: Sequence[Segment], *, has_ended: bool) -> bool:
        """Does one batch. Returns whether there is more."""
        if not self._config.keeps_small_topics and not self._journal.continuous:
            return False
        try:
            return self._copy_batch(segments, has_ended)
        except Exception:
            self._drop_bag()
            raise

    def close(self) -> None:
        if self.bag:
            try:
                self.bag.close()
            finally:
                self._drop_bag()

    def _copy_batch(self, segments: Sequence[Segment], has_ended: bool) -> bool:
        if self.bag is None:
            self.bag = Continuous(self._folder, self._scratch, self._journal, self._config.output, self._problems)
        limit, more, copied_time = None, False, 0
        for segment, frame, after in frames_from(segments, self._copied):
            limit = limit or frame.end + frame.offset + nanoseconds(self._config.min_restore_chunk)
            if more := frame.start + frame.offset > limit:
                break
            known = len(segment.damage)
            for message in segment.read(frame, lambda channel: not channel.large):
                self.bag.write(message, frame.epoch)
            for damage in segment.damage[known:]:
                if segment.path.is_file() and not segment.fault:  # otherwise the whole file is reported, once
                    self._problems.report(f"{segment.path}, byte {damage.position}: {damage.cause}")
            self._copied = after
            copied_time += frame.end - frame.start
        is_due = has_ended or max(copied_time / SECOND, time.monotonic() - self._synced_at) >= _SYNC_PERIOD
        if is_due and self._synced != self._copied:
            self.bag.sync()
            self._synced, self._synced_at = self._copied, time.monotonic()
        return more

    def _drop_bag(self) -> None:
        bag, self.bag, self._copied = self.bag, None, (-1, 0)
        if bag:
            bag.abort()
