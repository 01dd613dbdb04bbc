"""Notices when the whole recorder stood still, as under SIGSTOP, swapping or a frozen container."""

from collections.abc import Sequence
from itertools import pairwise

from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.spool.timeline import Reading

CLOCK_CATCH_UP = SECOND  # after a stall, sim time jumps as the delayed /clock messages come in

_SHORTEST_STALL = SECOND // 2


class StallDetector:
    def __init__(self) -> None:
        self._last: int | None = None
        self._awake: list[int] = []

    def note_awake(self, steady: int) -> None:
        """For a caller that lets more than the shortest stall pass between two checks."""
        self._awake.append(steady)

    def check(self, reading: Reading, taken: Sequence[Message]) -> int:
        """How long the recorder stood still since the last call, or 0.

        A late call alone is no stall: DDS's own threads may have gone on receiving, with the right times.
        """
        last, self._last = self._last, reading.steady
        awake, self._awake = self._awake, []
        if last is None or not _longest_stall([last, *awake, reading.steady]):
            return 0
        arrivals = (message.time - reading.wall + reading.steady for message in taken)
        return _longest_stall([last, *awake, reading.steady, *(t for t in arrivals if last < t < reading.steady)])


def _longest_stall(moments: list[int]) -> int:
    longest = max(later - earlier for earlier, later in pairwise(sorted(moments)))
    return longest if longest >= _SHORTEST_STALL else 0
