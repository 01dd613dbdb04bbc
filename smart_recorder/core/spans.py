"""Sets of times."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.units import FOREVER


class Spans:
    """The union of spans, each a begin and an end that it includes. It reads as disjoint spans in time order."""

    def __init__(self, spans: Iterable[tuple[int, int]] = ()) -> None:
        self._begins: list[int] = []
        self._ends: list[int] = []
        for begin, end in sorted(spans):
            if self._ends and begin <= self._ends[-1] + 1:
                self._ends[-1] = max(self._ends[-1], end)
            elif begin <= end:
                self._begins.append(begin)
                self._ends.append(end)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._begins, self._ends, strict=True)

    def __len__(self) -> int:
        return len(self._begins)

    def touches(self, begin: int, end: int) -> bool:
        number = bisect_left(self._ends, begin)
        return number < len(self._ends) and self._begins[number] <= end

    def covers(self, begin: int, end: int) -> bool:
        number = bisect_left(self._ends, end)
        return number < len(self._ends) and self._begins[number] <= begin

    def holds(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        """For each of the times, whether it lies in a span."""
        inside = np.zeros(len(times), bool)
        if len(times):
            first, last = int(times.min()), int(times.max())
            near = slice(bisect_left(self._ends, first), bisect_right(self._begins, last))
            begins = np.array([max(begin, first) for begin in self._begins[near]], np.int64)
            ends = np.array([min(end, last) for end in self._ends[near]], np.int64)
            inside = begins.searchsorted(times, "right") > ends.searchsorted(times)
        return inside

    def gaps(self) -> "Spans":
        """All other times."""
        after = [-FOREVER, *(end + 1 for end in self._ends)]
        return Spans(zip(after, [*(begin - 1 for begin in self._begins), FOREVER], strict=True))

    def intersection(self, other: "Spans") -> "Spans":
        return Spans([*self.gaps(), *other.gaps()]).gaps()

    def without(self, other: "Spans") -> "Spans":
        return Spans([*self.gaps(), *other]).gaps()


ALWAYS = Spans([(-FOREVER, FOREVER)])
