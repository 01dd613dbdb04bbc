"""How a clip that has failed is tried again. Its segments stay in the spool meanwhile, so it can still become whole."""

import errno
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from smart_recorder.clips.plan import ClipPlan
from smart_recorder.restorer.clips.job import frames_between
from smart_recorder.restorer.failures import Failure
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.index import Segment

PATIENCE = 3600.0  # after which a disk that takes small writes but not this clip is taken to stay that way
MAX_LASTING = 10
_WHOLE_ATTEMPTS = 4


@dataclass
class ClipFailure(Failure):
    since: float = field(default_factory=lambda: time.monotonic())
    needed_room: int = 0  # the size that the whole clip had reached when the disk was full
    is_too_big: bool = False
    omits_large_topics: bool = False  # in the next attempt

    @property
    def notes(self) -> list[str]:
        """What clip.json must say if the next attempt succeeds."""
        note = f"large topics were left out, as the whole clip could not be written: {self.cause}"
        return [note] if self.omits_large_topics else []

    def choose_next_attempt(self) -> None:
        """Large topics are left out only straight after the whole clip has failed, so never once a fault is over."""
        is_hopeless = self.is_too_big or self.lasting >= _WHOLE_ATTEMPTS or time.monotonic() - self.since > PATIENCE
        self.omits_large_topics = is_hopeless and not self.omits_large_topics
        if self.omits_large_topics:
            self.backoff.retry_at = 0.0

    def check_room(self, output: OutputFolder) -> None:
        """An attempt that cannot succeed would only fill the disk again, on which the recorder may depend."""
        if self.needed_room and not self.omits_large_topics and shutil.disk_usage(output.root).free < self.needed_room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def is_too_big(plan: ClipPlan, segments: Sequence[Segment], output: OutputFolder) -> bool:
    """Whether the clip would not fit even if the disk held nothing but it and its part of the spool."""
    frames = frames_between(segments, plan.begin, plan.end)
    size = sum(entry.stored_size for _, frame in frames for entry in frame.entries)
    copies = 2 if output.spool.stat().st_dev == output.root.stat().st_dev else 1
    return copies * size > shutil.disk_usage(output.root).total
