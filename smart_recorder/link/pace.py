"""Learns a link's rate from what its receivers report."""

from typing import NamedTuple

_CONGESTED = 0.92  # the share of parts that arrives
_BACK_OFF, _SEARCH, _PROBE = 0.85, 1.3, 1.01
_MIN_RATE, _MIN_EVIDENCE = 2000.0, 40
_OUTAGE = 3.0


class Report(NamedTuple):
    """A receiver's cumulative counts, and its own monotonic time."""

    time: float = 0.0
    windows: int = 0
    missed_windows: int = 0
    parts: int = 0
    expected_parts: int = 0
    bytes: int = 0
    needs_latched: int = 1


class Pace:
    """Heavy loss means that the link is full, and what got through is then its capacity.

    Unpaced bursts leave the link idle in between, so the first such figure is too low, and the rate climbs quickly from
    it. After a loss at a steady rate it creeps.
    """

    def __init__(self, limit: float | None) -> None:
        self.rate = self._limit = limit
        self._growth = _PROBE
        self._reports: dict[str, Report] = {}
        self._heard: dict[str, float] = {}

    def hear(self, receiver: str, report: Report) -> None:
        if report.time - self._heard.get(receiver, report.time) > _OUTAGE:  # which says nothing of the link's rate
            self._reports.pop(receiver, None)
        self._heard[receiver] = report.time
        last = self._reports.setdefault(receiver, report)
        if report.parts == last.parts:
            self._reports[receiver] = report
        expected = report.expected_parts - last.expected_parts
        if expected < _MIN_EVIDENCE or report.time <= last.time:
            return
        self._reports[receiver] = report
        delivered = (report.bytes - last.bytes) / (report.time - last.time)
        if report.parts - last.parts < _CONGESTED * expected:
            was_steady = self.rate is not None and delivered > self.rate / 2
            self.rate, self._growth = max(_MIN_RATE, _BACK_OFF * delivered), _PROBE if was_steady else _SEARCH
            self._reports.clear()  # the next report still covers parts from before this change
        elif self.rate:
            self.rate = min(self.rate * self._growth, 1e10)
        if self.rate and self._limit:
            self.rate = min(self.rate, self._limit)
