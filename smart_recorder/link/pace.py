"""Learns a link's rate from what its receivers report."""

import math
from typing import NamedTuple

BURST_RATE = 4e6  # bytes a second; parts are sent at this rate until the link proves slower

_MIN_DELIVERED_SHARE = 0.92  # the link counts as congested if a smaller share of the parts arrives
_BACK_OFF = 0.85  # after congestion, the rate is this share of the estimated capacity
_FAST_GROWTH, _SLOW_GROWTH = 0.3, 0.01  # the share by which the rate grows with each good report
_MIN_RATE = 2000.0
_MIN_PARTS = 40  # fewer parts than this say too little about loss
_OUTAGE = 3.0  # seconds without a report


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
    """Chooses the sending rate. Heavy loss means that the link is full, and gives two estimates of its capacity.

    One is the bytes a second that arrived, which is too low if the link was idle part of the time. The other is the
    sending rate times the share of parts that arrived, which is too high if a buffer absorbed some of them. If the two
    differ much, the rate restarts between them and grows quickly. If they agree, it grows slowly at first and then
    faster, because the cause of the loss may have passed.
    """

    def __init__(self, limit: float | None) -> None:
        self.rate = self._limit = limit
        self._growth = _SLOW_GROWTH
        self._reports: dict[str, Report] = {}
        self._last_reports: dict[str, Report] = {}

    def add_report(self, receiver: str, report: Report) -> None:
        previous, self._last_reports[receiver] = self._last_reports.get(receiver, report), report
        if report.time - previous.time > _OUTAGE:  # loss during an outage says nothing about the link's rate
            self._reports.pop(receiver, None)
        last = self._reports.setdefault(receiver, report)
        if report.parts == last.parts:
            self._reports[receiver] = report
        expected = report.expected_parts - last.expected_parts
        if expected < _MIN_PARTS or report.time <= previous.time:
            return
        self._reports[receiver] = report
        delivered = (report.bytes - previous.bytes) / (report.time - previous.time)
        if (share := (report.parts - last.parts) / expected) < _MIN_DELIVERED_SHARE:
            at_most = max(delivered, share * min(self.rate or BURST_RATE, BURST_RATE))
            self.rate = max(_MIN_RATE, _BACK_OFF * math.sqrt(delivered * at_most))
            self._growth = _SLOW_GROWTH if delivered > at_most / 2 else _FAST_GROWTH
            self._reports.clear()  # the next report still covers parts from before this change
        elif self.rate:
            self.rate = min(self.rate * (1 + self._growth), 1e10)
            self._growth = min(self._growth + _SLOW_GROWTH, _FAST_GROWTH)
        if self.rate and self._limit:
            self.rate = min(self.rate, self._limit)
