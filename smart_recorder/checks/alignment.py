"""Pairs up the messages that two recorders took from one topic, by the digests of their payloads."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.units import SECOND

_ALIGNMENTS = 8
_JITTER = SECOND // 50
_END_SAMPLES = 5


class Series(NamedTuple):
    """One topic's messages. Payloads that differ only in their padding have one digest."""

    times: NDArray[np.int64]
    digests: NDArray[np.int64]
    sizes: NDArray[np.int64]


class Overlap(NamedTuple):
    """Where it starts in each series, its length, and how much of it agrees."""

    in_a: int
    in_b: int
    length: int
    agreeing: int


def unique_shifts(a: Series, b: Series) -> NDArray[np.int64]:
    """A's time less B's, for each payload that both have exactly once."""
    singles = []
    for series in (a, b):
        digests, first, counts = np.unique(series.digests, return_index=True, return_counts=True)
        singles.append((digests[counts == 1], series.times[first[counts == 1]]))
    _, in_a, in_b = np.intersect1d(singles[0][0], singles[1][0], assume_unique=True, return_indices=True)
    shifts: NDArray[np.int64] = singles[0][1][in_a] - singles[1][1][in_b]
    return shifts


def differ_in_trailing_zeros(a: Series, b: Series) -> bool:
    """Padding brings a size to a multiple of 4, so two other sizes with one digest are different payloads."""
    left, right = (
        set(
            zip(series.digests[series.sizes % 4 > 0].tolist(), series.sizes[series.sizes % 4 > 0].tolist(), strict=True)
        )
        for series in (a, b)
    )
    return bool({digest for digest, _ in left - right} & {digest for digest, _ in right - left})


def found_in(series: Series, other: Series, is_required: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Ignores order. Each of the other's messages stands for one at most, and required ones have the first claim."""
    unclaimed, found = Counter(other.digests.tolist()), np.zeros(len(series.times), np.bool_)
    for number in np.argsort(~is_required, kind="stable").tolist():
        digest = int(series.digests[number])
        found[number] = unclaimed[digest] > 0
        unclaimed[digest] -= 1
    return found


def align(a: Series, b: Series) -> Overlap:
    """Finds the first message of one in the other. The nearest place wins if all agrees from there, else the best."""
    if not len(a.times) or not len(b.times):
        return Overlap(0, 0, 0, 0)

    def nearest(head: Series, other: Series, places: NDArray[np.intp]) -> list[int]:
        order = np.argsort(np.abs(other.times[places] - head.times[0]), kind="stable")
        return [int(place) for place in places[order[:_ALIGNMENTS]]]

    starts = [(place, 0) for place in nearest(b, a, np.flatnonzero(a.digests == b.digests[0]))]
    starts += [(0, place) for place in nearest(a, b, np.flatnonzero(b.digests == a.digests[0]))]
    if not starts and max(a.times[0], b.times[0]) <= min(a.times[-1], b.times[-1]):  # they overlap, but start unlike
        starts = [(nearest(b, a, np.arange(len(a.times)))[0], nearest(a, b, np.arange(len(b.times)))[0])]
    overlaps = []
    for in_a, in_b in sorted(starts, key=lambda start: abs(int(a.times[start[0]]) - int(b.times[start[1]]))):
        length = min(len(a.digests) - in_a, len(b.digests) - in_b)
        unequal = a.digests[in_a : in_a + length] != b.digests[in_b : in_b + length]
        overlaps.append(Overlap(in_a, in_b, length, int(unequal.argmax()) if unequal.any() else length))
    if overlaps and overlaps[0].agreeing == overlaps[0].length:
        return overlaps[0]
    return max(overlaps, key=lambda overlap: overlap.agreeing, default=Overlap(0, 0, 0, 0))


def has_slipped(a: Series, b: Series, overlap: Overlap) -> bool:
    """Among equal payloads a lost one shows only in the times: the pairs after it are a period further apart."""
    in_a, in_b, length, _ = overlap
    times, digests = a.times[in_a : in_a + length], a.digests[in_a : in_a + length]
    if length < 2 or digests[-1] != digests[-2]:
        return False
    changes = np.flatnonzero(digests != digests[-1])
    first = int(changes[-1]) + 1 if len(changes) else 0  # an earlier loss would have misaligned that change
    lags = (times - b.times[in_b : in_b + length])[first:]
    samples = max(1, min(_END_SAMPLES, len(lags) // 2))
    slip = abs(np.median(lags[-samples:]) - np.median(lags[:samples]))
    return bool(slip > max(_JITTER, np.median(np.diff(times[first:])) / 2))
