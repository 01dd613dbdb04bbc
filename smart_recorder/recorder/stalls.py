"""Notices when the whole recorder stood still, as under SIGSTOP, swapping or a frozen container."""

from collections.abc import Sequence
from itertools import pairwise

from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.spool.timeline import Reading

_SHORTEST_STALL = SECOND // 2


class StallDetector:
    def __init__(self) -> None:
        self._last: int | None = None

    def check(self, reading: Reading, taken: Sequence[Message]) -> int:
        """How long the recorder stood still since the last call, or 0.

        A late call alone is no stall: DDS's own threads may have gone on receiving, with the right times.
        """
        last, self._last = self._last, reading.steady
        if last is None or reading.steady - last < _SHORTEST_STALL:
            return 0
        arrivals = (message.time - reading.wall + reading.steady for message in taken)
        moments = sorted([last, reading.steady, *(time for time in arrivals if last < time < reading.steady)])
        longest = max(later - earlier for earlier, later in pairwise(moments))
        return longest if longest >= _SHORTEST_STALL else 0
