"""The geometry of the charts, in a box of 100 by 100."""

import math
from typing import NamedTuple

from smart_recorder.core.errors import DamageError
from smart_recorder.desk.catalog.catalog import Histogram
from smart_recorder.previews.files import Curve

_FEWEST_BARS = 24


class Bar(NamedTuple):
    begin: int
    end: int
    events: int
    x: float
    width: float
    height: float


class Axis(NamedTuple):
    """The seconds from the event that all of its charts span."""

    first: float
    last: float

    def x(self, seconds: float) -> float:
        return round((seconds - self.first) / (self.last - self.first) * 100, 2)


class Line(NamedTuple):
    title: str
    points: str
    low: float
    high: float
    threshold: float | None
    threshold_y: float


def bars(histogram: Histogram, at_most: int = 60) -> list[Bar]:
    """Neighbours are joined if there are too many. Empty ones go around a few, so that one does not fill the chart."""
    joined = max(1, math.ceil(len(histogram.counts) / at_most))
    counts = [sum(histogram.counts[n : n + joined]) for n in range(0, len(histogram.counts), joined)]
    padding = [0] * (max(0, min(_FEWEST_BARS, at_most) - len(counts)) // 2)
    counts, step = [*padding, *counts, *padding], histogram.width * joined
    start, width, most = histogram.start - len(padding) * step, 100 / len(counts), max(1, *counts)
    return [
        Bar(start + n * step, start + (n + 1) * step - 1, count, n * width, width, count and max(2, 100 * count / most))
        for n, count in enumerate(counts)
    ]


def axis(curves: list[Curve], event: float) -> Axis:
    """`event` is in the curves' seconds."""
    times = [-0.1, 0.1, *(time - event for curve in curves for time in curve.seconds if math.isfinite(time))]
    return Axis(min(times), max(times))


def line(curve: Curve, event: float, axis: Axis) -> Line:
    """`event` is in the curve's seconds. Raises DamageError or OverflowError."""
    pairs = zip(curve.seconds, curve.values, strict=False)
    points = [(float(t - event), float(value)) for t, value in pairs if math.isfinite(t) and math.isfinite(value)]
    if not points or len(curve.seconds) != len(curve.values):
        raise DamageError("a curve has no points, or not a value for each time")
    threshold = curve.threshold if curve.threshold is not None and math.isfinite(curve.threshold) else None
    values = [value for _, value in points] + ([] if threshold is None else [threshold])
    low, high = min(values), max(values)

    def y(value: float) -> float:
        return round(96 - (value - low) / (high - low) * 92, 2) if high > low else 50

    text = " ".join(f"{axis.x(time)},{y(value)}" for time, value in points)
    return Line(curve.label, text, low, high, threshold, y(low if threshold is None else threshold))
