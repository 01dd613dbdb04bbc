"""The signal and threshold behind an event."""

import contextlib
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage
from smart_recorder.review.context import decoded
from smart_recorder.triggers.fields import FieldPath
from smart_recorder.words import SECOND, Event, InputError, nanoseconds

WIDTH, HEIGHT = 400, 90
_BEFORE, _AFTER = 10 * SECOND, 5 * SECOND
_COLUMNS = 200

Floats = NDArray[np.float64]


class Chart(NamedTuple):
    """In a box of WIDTH by HEIGHT."""

    title: str
    line: str
    low: float
    high: float
    first: float
    last: float
    event_x: float
    threshold: float | None
    threshold_y: float


def charts(source: Storage, event: Event, trigger: dict[str, Any]) -> list[Chart]:
    """`trigger` is its plain config entry. One that does not fit the recording gives no chart."""
    with contextlib.suppress(InputError, AttributeError, KeyError, TypeError, ValueError):
        return _charts(source, event, trigger)
    return []


def _charts(source: Storage, event: Event, trigger: dict[str, Any]) -> list[Chart]:
    kind, topic = trigger["type"], trigger["topic"] or ""
    lead = 2 * nanoseconds(trigger.get("window", 0))
    samples = list(decoded(source, topic, event.time - _BEFORE - lead, event.time + _AFTER))
    times = np.array([time - event.time for time, _ in samples]) / SECOND
    if kind == "silence":
        return _chart(f"seconds since the last message on {topic}", times[1:], np.diff(times), trigger["timeout"])
    if kind == "condition":
        compared = re.fullmatch(r"\s*msg\.([\w.\[\]]+)\s*[<>=!]=?\s*(-?[\d.]+)\s*", trigger["when"])
        paths, threshold = (
            re.findall(r"msg\.([a-z][\w.]*)", trigger["when"])[:2],
            float(compared[2]) if compared else None,
        )
    else:
        paths, threshold = np.atleast_1d(trigger["field"]).tolist() if kind != "drive_event" else [], None
    found = []
    for path in map(FieldPath, paths):
        values = np.array([np.nanmin(np.append(path.values(content), np.inf)) for _, content in samples], float)
        values *= trigger.get("scale", 1)
        found += _chart(f"{topic} · {path.path}", times, values, threshold)
        if kind in ("hard_brake", "swerve"):
            shift = _mean_shift(times[np.isfinite(values)], values[np.isfinite(values)], trigger)
            title = f"{'fall' if kind == 'hard_brake' else 'change'} of its mean from one window to the next"
            found += _chart(title, times[np.isfinite(values)], shift, trigger["threshold"])
    return found


def _mean_shift(times: Floats, values: Floats, trigger: dict[str, Any]) -> Floats:
    is_brake, ends = trigger["type"] == "hard_brake", np.arange(1, len(times) + 1)
    sums = np.append(0, np.cumsum(np.abs(values) if is_brake else values))
    if count := trigger.get("window_samples"):
        middles, starts = np.maximum(ends - count, 0), np.maximum(ends - 2 * count, 0)
    else:
        middles, starts = (np.searchsorted(times, times - n * trigger["window"] + 1e-9) for n in (1, 2))
    with np.errstate(all="ignore"):
        shift = (sums[middles] - sums[starts]) / (middles - starts) - (sums[ends] - sums[middles]) / (ends - middles)
    return np.where(starts > 0, shift if is_brake else np.abs(shift), np.nan)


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
    # The extremes of each column, so that a spike survives the thinning.
    columns = np.array_split(np.arange(len(times)), min(len(times), _COLUMNS))
    kept = sorted({int(column[pick(values[column])]) for column in columns for pick in (np.argmin, np.argmax)})
    line = " ".join(f"{xs[n]:.1f},{ys[n]:.1f}" for n in kept)
    return [Chart(title, line, low, high, first, last, round(xs[-1], 1), threshold, round(ys[-1], 1))]
