"""Lays out an event's signals as SVG lines."""

from typing import Any, NamedTuple

import numpy as np

from smart_recorder.bags.storage import Storage
from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.previews.signals import Floats, extremes, watched

WIDTH, HEIGHT = 400, 90
_BEFORE, _AFTER = 10 * SECOND, 5 * SECOND
_COLUMNS = 200


class Chart(NamedTuple):
    """Its coordinates are in a box of WIDTH by HEIGHT."""

    title: str
    line: str
    low: float
    high: float
    first: float
    last: float
    event_x: float
    threshold: float | None
    threshold_y: float


def charts(source: Storage, event: Event, entry: dict[str, Any]) -> list[Chart]:
    found = watched(source, event, entry, event.time - _BEFORE, event.time + _AFTER)
    return [chart for series in found for chart in _chart(*series)]


def _chart(title: str, times: Floats, values: Floats, threshold: float | None) -> list[Chart]:
    shown = np.isfinite(values) & (times >= -_BEFORE / SECOND)
    if not shown.any():
        return []
    first, last = max(min(times[0], -0.1), -_BEFORE / SECOND), max(times[-1], 0.1)
    times, values = times[shown], values[shown]
    marks = [values.min(), values.max(), *([] if threshold is None else [threshold])]
    low, high = min(marks), max(marks)
    xs = (np.append(times, 0) - first) / (last - first) * WIDTH
    ys = HEIGHT - 5 - (np.append(values, threshold or 0) - low) / (high - low or 1) * (HEIGHT - 10)
    line = " ".join(f"{xs[n]:.1f},{ys[n]:.1f}" for n in extremes(values, _COLUMNS))
    return [Chart(title, line, low, high, first, last, round(xs[-1], 1), threshold, round(ys[-1], 1))]
