"""Copies a run's small topics and samples from the spool to its continuous bag, a batch at a time."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smart_recorder.clips.sampling import note_sampled, sampled_topics
from smart_recorder.config.schema import Config
from smart_recorder.core.batch import Batch
from smart_recorder.core.units import SECOND, nanoseconds
from smart_recorder.hyperframe.scanner import Frame
from smart_recorder.restorer.continuous.bag import Continuous
from smart_recorder.restorer.continuous.samples import Samples
from smart_recorder.restorer.journal import Journal
from smart_recorder.restorer.problems import Problems
from smart_recorder.spool.index import Position, Segment, frames_from

_SYNC_PERIOD = 0.5
_MAX_FRAMES = 16  # they are all in memory at once


class SmallTopics:
    def __init__(self, folder: Path, scratch: Path, journal: Journal, config: Config, problems: Problems) -> None:
        self.bag: Continuous | None = None
        self._folder, self._scratch, self._journal = folder, scratch, journal
        self._config, self._problems = config, problems
        self._copied = self._synced = (-1, 0)
        self._synced_at = 0.0
        self._copies_small = config.keeps_small_topics or not config.topics.sample  # a run that began with them goes on
        self._small: set[str] = set()
        self._large: set[str] = set()
        self._mixed: set[str] = set()
        self._samples = self._saved_samples()

    def has_reached(self, position: Position) -> bool:
        return not (self._config.keeps_small_topics or self._config.topics.sample) or self._synced >= position

    def copy(self, segments: Sequence[Segment], *, has_ended: bool) -> bool:
        """Does one batch. Returns whether there is more."""
        if not (self._config.keeps_small_topics or self._config.topics.sample or self._journal.continuous):
            return False
        try:
            return self._copy_batch(segments, has_ended)
        except Exception:
            self._drop_bag()
            raise

    def reconfigure(self, config: Config) -> None:
        self._copies_small = config.keeps_small_topics or (self._copies_small and self.bag is not None)
        self._config = config

    def close(self) -> None:
        if self.bag:
            try:
                self.bag.close()
            finally:
                self._drop_bag()

    def _copy_batch(self, segments: Sequence[Segment], has_ended: bool) -> bool:
        if self.bag is None:
            self.bag = Continuous(self._folder, self._scratch, self._journal, self._config.output, self._problems)
        pending, more = self._next_frames(segments)
        for (segment, epoch), group in itertools.groupby(pending, lambda item: (item[0], item[1].epoch)):
            _, frames, positions = zip(*group, strict=True)
            known = len(segment.damage)
            self.bag.write(self._read(segment, frames), epoch)
            for damage in segment.damage[known:]:
                if segment.path.is_file() and not segment.fault:  # otherwise the whole file is reported, once
                    self._problems.report(f"{segment.path}, byte {damage.position}: {damage.cause}")
            self._copied = positions[-1]
        copied_time = sum(frame.end - frame.start for _, frame, _ in pending)
        is_due = has_ended or max(copied_time / SECOND, time.monotonic() - self._synced_at) >= _SYNC_PERIOD
        if is_due and self._synced != self._copied:
            self.bag.sync()
            self._samples.save()
            self._synced, self._synced_at = self._copied, time.monotonic()
        return more

    def _read(self, segment: Segment, frames: Sequence[Frame]) -> Batch:
        config = self._config
        batch = segment.read_batch(frames, lambda channel: self._copies_small and not channel.large)
        self._note_changed_classes(segment, batch)
        if config.topics.sample and (samples := self._samples.take(segment, frames, config)):
            batch = Batch.join(batch, samples)
            batch = batch[np.argsort(batch.rows["order"], kind="stable")]
        return batch

    def _note_changed_classes(self, segment: Segment, small: Batch) -> None:
        """A reload can make a small topic large, or the reverse. The bag then holds only a part of it."""
        self._small.update(channel.topic for channel, _, _ in small.totals())
        self._large.update(channel.topic for channel in segment.channels.values() if channel.large)
        if mixed := (self._small & self._large) - self._mixed:
            note_sampled(self._folder, dict.fromkeys(mixed.difference(sampled_topics(self._folder))))
            self._mixed |= mixed

    def _saved_samples(self) -> Samples:
        return Samples(self._folder, self._journal.path.with_name("samples.json"))

    def _next_frames(self, segments: Sequence[Segment]) -> tuple[list[tuple[Segment, Frame, Position]], bool]:
        """The frames of one batch, and whether more follow."""
        frames: list[tuple[Segment, Frame, Position]] = []
        limit = None
        for segment, frame, after in frames_from(segments, self._copied):
            limit = limit or frame.end + frame.offset + nanoseconds(self._config.min_restore_chunk)
            if frame.start + frame.offset > limit or len(frames) == _MAX_FRAMES:
                return frames, True
            frames.append((segment, frame, after))
        return frames, False

    def _drop_bag(self) -> None:
        bag = self.bag
        self.bag = None
        self._copied = (-1, 0)
        self._samples = self._saved_samples()
        if bag:
            bag.abort()
