"""Learns a link's rate from what its receivers report."""

import math
from typing import NamedTuple

BURST_RATE = 4e6  # bytes a second, at which a window's parts go until a link proves slower

_CONGESTED = 0.92  # the share of parts that arrives
_BACK_OFF, _SEARCH, _PROBE = 0.85, 0.3, 0.01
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
    """Heavy loss means that the link is full, and bounds its capacity.

    The bytes that got through give too low a figure if the link was idle in between. The share that got through, of the
    rate at which parts were sent, gives too high a one if a buffer took some. Where the two differ, the rate starts
    between them and climbs quickly. Where they agree it creeps, ever faster, since the loss may have passed.
    """

    def __init__(self, limit: float | None) -> None:
        self.rate = self._limit = limit
        self._growth = _PROBE
        self._reports: dict[str, Report] = {}
        self._last_reports: dict[str, Report] = {}

    def add_report(self, receiver: str, report: Report) -> None:
        previous, self._last_reports[receiver] = self._last_reports.get(receiver, report), report
        if report.time - previous.time > _OUTAGE:  # which says nothing of the link's rate
            self._reports.pop(receiver, None)
        last = self._reports.setdefault(receiver, report)
        if report.parts == last.parts:
            self._reports[receiver] = report
        expected = report.expected_parts - last.expected_parts
        if expected < _MIN_EVIDENCE or report.time <= previous.time:
            return
        self._reports[receiver] = report
        delivered = (report.bytes - previous.bytes) / (report.time - previous.time)
        if (share := (report.parts - last.parts) / expected) < _CONGESTED:
            at_most = max(delivered, share * min(self.rate or BURST_RATE, BURST_RATE))
            self.rate = max(_MIN_RATE, _BACK_OFF * math.sqrt(delivered * at_most))
            self._growth = _PROBE if delivered > at_most / 2 else _SEARCH
            self._reports.clear()  # the next report still covers parts from before this change
        elif self.rate:
            self.rate = min(self.rate * (1 + self._growth), 1e10)
            self._growth = min(self._growth + _PROBE, _SEARCH)
        if self.rate and self._limit:
            self.rate = min(self.rate, self._limit)
