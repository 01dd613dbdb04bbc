"""The signal and threshold behind an event."""

import contextlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND, nanoseconds
from smart_recorder.sources.recorded import decoded
from smart_recorder.triggers.fields import FieldPath
from smart_recorder.triggers.hard_brake import HardBrake
from smart_recorder.triggers.mean_shift import MeanShift
from smart_recorder.triggers.swerve import Swerve

WIDTH, HEIGHT = 400, 90
_BEFORE, _AFTER = 10 * SECOND, 5 * SECOND
_COLUMNS = 200
_EXTREMES = {"min": np.fmin, "max": np.fmax}
_MEAN_SHIFTS: dict[str, tuple[Callable[..., MeanShift], str]] = {
    "hard_brake": (HardBrake, "fall"),
    "swerve": (Swerve, "change"),
}
_ONE_COMPARISON = re.compile(r"(?:(min|max|any)\()?msg\.([\w.\[\]]+)\)?\s*([<>=!])=?\s*(-?[\d.]+)\)?")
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
    found = []
    for path, extreme, threshold in _watched(trigger):
        items = [np.ravel(np.array(path.values(content), float)) for _, content in samples]
        values = np.array([_EXTREMES[extreme].reduce(row, initial=np.nan) for row in items])
        label = f"{extreme} of {path.path}" if any(len(row) > 1 for row in items) else path.path
        found += _chart(f"{topic} · {label}", times, values * trigger.get("scale", 1), threshold)
    if kind in _MEAN_SHIFTS:
        build, change = _MEAN_SHIFTS[kind]
        judge = build(**{key: trigger[key] for key in ("field", "scale", "window", "window_samples")})
        shifts = np.array([judge.shift(*means) if (means := judge.means(*sample)) else np.nan for sample in samples])
        found += _chart(f"{change} of its mean from one window to the next", times, shifts, trigger["threshold"])
    return found


def _watched(trigger: dict[str, Any]) -> list[tuple[FieldPath, str, float | None]]:
    """Each field, which item stands for an array, and the number that it is compared with."""
    if trigger["type"] != "condition":
        paths = np.atleast_1d(trigger["field"]).tolist() if trigger["type"] != "drive_event" else []
    elif compared := _ONE_COMPARISON.fullmatch(trigger["when"].strip()):
        function, path, operator, number = compared.groups()
        extreme = function if function in _EXTREMES else "min" if operator == "<" else "max"
        return [(FieldPath(path), extreme, float(number))]
    else:
        paths = re.findall(r"msg\.([a-z][\w.]*)", trigger["when"])[:2]
    return [(FieldPath(path), "max", None) for path in paths]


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
