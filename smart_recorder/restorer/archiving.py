"""Moves expired segments into the history, and holds that to its limits."""

import contextlib
import shutil
import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from smart_recorder.config.schema import Config
from smart_recorder.core.units import FOREVER, nanoseconds
from smart_recorder.hyperframe.packing import Window
from smart_recorder.restorer import latched_cache
from smart_recorder.restorer.clips.readiness import widened
from smart_recorder.restorer.run import Run
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.history import LATCHED, STREAMS, History, Kept
from smart_recorder.spool.index import Segment, Spool
from smart_recorder.spool.room import history_reserve, keeps_history

_SLICE = 0.2  # seconds, after which the clips have their turn


class Archiver:
    def __init__(self, config: Config, output: OutputFolder, spool: Spool) -> None:
        self.history = History(output, spool)
        self.is_on = keeps_history(config, output.spool)
        self._config, self._output, self._spool = config, output, spool

    def keep(self, segment: Segment, run: Run, latched: Sequence[Window]) -> None:
        """`latched` is what later segments need of this one. If the segment cannot be moved, it stays where it is."""
        if not self.is_on or not segment.span or segment.path.parent != self._output.spool:
            return
        is_first = not self.history.continues(segment)
        begin = segment.span[0]

        def save_state(volume: Path) -> bool:
            if is_first:
                self._save_earlier_state(segment, run, volume)
            latched_cache.save(volume / LATCHED, segment.sequence, latched)
            return run.journal.latched_lost is None or begin >= run.journal.latched_lost

        with contextlib.suppress(OSError):  # history is never worth a full spool
            self.history.add(segment, save_state)

    def trim(self, runs: Mapping[str, Run]) -> bool:
        """Deletes the oldest segments while a limit is exceeded. Returns whether there is more to do at once."""
        self.history.notice_removal()
        if not any(run.plans for run in runs.values()):
            self.history.close_segments()
        deadline = time.monotonic() + _SLICE
        while self.history.size and self._is_over_limit(runs):
            if not self.history.remove_oldest(partial(_is_needed, runs)):
                return False
            if time.monotonic() > deadline:
                return True
        return False

    def spare_bytes(self, runs: Mapping[str, Run]) -> int:
        """Gives about what `trim` could free."""
        has_spare = self.history.has_spare(partial(_is_needed, runs))
        return self.history.size - self.history.bytes_in_use if has_spare else 0

    def _save_earlier_state(self, segment: Segment, run: Run, volume: Path) -> None:
        earlier = [other for other in self._spool.with_latched_cache(run.name) if other.sequence < segment.sequence]
        if earlier:
            latched_cache.save(volume / LATCHED, segment.sequence - 1, latched_cache.extract(earlier, run.segments))
        run.check_latched_cache()
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(run.state / STREAMS, volume / STREAMS)

    def _is_over_limit(self, runs: Mapping[str, Run]) -> bool:
        settings = self._config.spool
        if not self.is_on or (settings.max_age is not None and self.history.age() > nanoseconds(settings.max_age)):
            return True
        sizes = [segment.size for segment in self._spool.segments]
        coming = max(sizes[-2:], default=0)  # so that the limits still hold at the next step
        if self.history.size + sum(sizes) + coming > (settings.max_size or FOREVER):
            return True
        for_clips = sum(run.clips.needed_room for run in runs.values())
        return shutil.disk_usage(self._output.spool).free < self._reserve + coming + 2 * for_clips

    @cached_property
    def _reserve(self) -> int:
        return history_reserve(self._config, self._output.spool, self._output.root)


def _is_needed(runs: Mapping[str, Run], kept: Kept) -> bool:
    return any(kept.overlaps(run.name, *widened(plan.begin, plan.end)) for run in runs.values() for plan in run.plans)
