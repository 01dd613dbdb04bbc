"""The list of hyperframes at the end of a closed segment."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from smart_recorder.hyperframe.records import Record


class Row(NamedTuple):
    position: int
    start: int
    end: int


class TimeIndex(NamedTuple):
    position: int
    rows: list[Row]

    @property
    def is_searchable(self) -> bool:
        """It is not if the clock stepped back."""
        positions = [0, *(row.position for row in self.rows)]
        times = [time for row in self.rows for time in (row.start, row.end)]
        return times == sorted(times) and positions == sorted(set(positions))

    def disagreement(self, found: Sequence[Row]) -> str:
        """How the hyperframes of the file differ from those listed. Empty if they do not."""
        listed_spans, found_spans = ([(row.start, row.end) for row in rows] for rows in (self.rows, found))
        if missing := Counter(listed_spans) - Counter(found_spans):
            start, end = min(missing)
            return f"{missing.total()} of {len(self.rows)} hyperframes are missing, first the one from {start} to {end}"
        if len(found) > len(self.rows):
            return f"the file has {len(found)} hyperframes, but its time index lists {len(self.rows)}"
        return "" if listed_spans == found_spans else "the hyperframes are out of order"


def parse_time_index(record: Record, position: int) -> TimeIndex | None:
    try:
        return TimeIndex(position, [Row(*map(int, row)) for row in record.body["frames"]])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
