"""Where the spool is on a RAM disk, copies what pending clips need to real storage."""

import os
import shutil
from collections.abc import Iterable

from smart_recorder.core import files
from smart_recorder.hyperframe.segment.names import list_segments
from smart_recorder.restorer import latched_cache
from smart_recorder.restorer.run import Run
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.index import Segment, Spool
from smart_recorder.spool.room import is_in_memory


class RamBackup:
    def __init__(self, output: OutputFolder, spool: Spool) -> None:
        self._output, self._spool = output, spool
        self.is_needed = output.spool.resolve() != output.disk_spool.resolve() and is_in_memory(output.spool)
        self._cached: set[int] = set()

    def update(self, runs: Iterable[Run]) -> None:
        if not self.is_needed:
            return
        needed = set()
        for run in runs:
            pinned = [segment for segment in run.segments if run.plans_needing(segment)]
            for segment in pinned:
                self._copy(segment)
                needed.add(segment.path.name)
            for segment in run.segments if pinned else ():  # the clip also needs the latched messages before it
                if segment.sequence < pinned[-1].sequence and segment.sequence not in self._cached:
                    latched_cache.save(
                        self._spool.latched_cache_folder(run.name),
                        segment.sequence,
                        latched_cache.extract([segment], run.segments),
                    )
                    self._cached.add(segment.sequence)
        self._cached &= {segment.sequence for segment in self._spool.segments}
        for copy in list_segments(self._output.disk_spool):
            if copy.name not in needed and (self._output.spool / copy.name).exists():
                copy.unlink()

    def _copy(self, segment: Segment) -> None:
        copy = self._output.disk_spool / segment.path.name
        is_new = not copy.exists()
        if is_new or copy.stat().st_size < segment.size:
            files.make_folder(copy.parent)
            with segment.path.open("rb") as source, copy.open("ab") as target:
                source.seek(target.tell())
                shutil.copyfileobj(source, target, 1 << 20)
                target.flush()
                os.fsync(target.fileno())
        if is_new:
            files.sync(copy.parent)
