"""Whether a clip can afford to be slow. While it is written, it keeps its segments from being pruned."""

import shutil

from smart_recorder.spool.index import Segment, Spool

_SAFE_SHARE = 0.75


class SpoolPressure:
    def __init__(self, spool: Spool, max_size: int | None, history_size: int = 0) -> None:
        self._history_size = history_size
        self._spool, self._max_size = spool, max_size
        self._first_end = self._end()

    def threatens(self, first: Segment, current: Segment) -> bool:
        """Whether the spool may soon lose the segment that the clip has reached, or leave the recorder no room."""
        if self._end() == self._first_end:  # nothing is being recorded
            return False
        if self._max_size is not None and self._bytes_from(current.sequence) > _SAFE_SHARE * self._max_size:
            return True
        room = self._history_size + self._bytes_from(0) + shutil.disk_usage(self._spool.segments[-1].path.parent).free
        return self._bytes_from(first.sequence) > _SAFE_SHARE * room

    def _bytes_from(self, sequence: int) -> int:
        return sum(segment.size for segment in self._spool.segments if segment.sequence >= sequence)

    def _end(self) -> list[tuple[int, int]]:
        return [(segment.sequence, segment.size) for segment in self._spool.segments[-1:]]
