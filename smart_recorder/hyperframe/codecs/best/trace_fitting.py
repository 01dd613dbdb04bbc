"""Fits the model of a trace to points on a grid, which are given in the order of their beams."""

from collections.abc import Iterator

import numpy as np

from smart_recorder.hyperframe.codecs.best.table import Floats
from smart_recorder.hyperframe.codecs.best.trace import Rows, TraceModel, find_moves

_STRETCHES, _STRETCH = 6, 2048
_LEVER = 0.15  # metres
_RANGE_UNITS = 0.002, 0.0025, 0.004, 0.005, 0.008, 0.01  # metres; those that lidars count in


def fit_trace(points: Rows, step: float) -> TraceModel:
    """Improves one number at a time, on a sample. `step` is that of the grid."""
    if points.shape[1] > _STRETCHES * _STRETCH:
        points = np.hstack([part[:, :_STRETCH] for part in np.array_split(points, _STRETCHES, axis=1)])
    turns = _turns(points)
    model = TraceModel(turns[0], 0.0, 0.88, 0.7, 0.85, 0.0, 1.2, _LEVER / step)
    cost = _bits(model, points)
    for changes in _trials(turns, step):
        for trial in [model._replace(**change) for change in changes]:
            if (bits := _bits(trial, points)) < cost - 0.01:
                model, cost = trial, bits
    return model


def _trials(turns: list[float], step: float) -> Iterator[list[dict[str, float]]]:
    yield [{"turn": turn} for turn in turns[1:]]
    yield [{"side_lag": lag} for lag in (0.0, 0.4)]
    yield [
        {"turn": turn, "drift": drift, "side_lag": 0.0, "height_lag": 0.0}
        for turn in (0.0, turns[0])
        for drift in (0.1, 0.5)
    ]
    yield [{"unit": unit / step} for unit in _RANGE_UNITS if unit > 1.5 * step]
    yield [{"lever": 0.0}, {"tolerance": 3.0}]
    yield [{"height_lag": lag} for lag in (0.4, 0.95)]
    yield [{"reach_lag": lag} for lag in (0.5, 0.95)]


def _turns(points: Rows) -> list[float]:
    """Steps of azimuth to try: the usual one, and the finer one of an encoder that it is a multiple of, if any."""
    x, y = points[:2].astype(np.float64)
    reach = np.hypot(x, y)
    jumps = np.abs(np.diff(np.arctan2(y, x)))
    is_clear = (jumps * reach[1:] > 2) & (np.abs(np.diff(reach)) < 0.02 * reach[1:])
    if not is_clear.any():
        return [0.0]
    jumps, reach = jumps[is_clear], reach[1:][is_clear]
    usual = float(np.median(jumps))
    jumps = jumps[(jumps < 2.5 * usual) & (reach >= np.median(reach))][:1000]
    if not len(jumps):
        return [usual]
    parts = np.arange(0.8, 48, 0.04)
    coherence = np.cos(np.outer(parts * (2 * np.pi / usual), jumps).astype(np.float32)).mean(axis=1)
    peaks = 1 + np.flatnonzero((coherence[1:-1] > coherence[:-2]) & (coherence[1:-1] >= coherence[2:]))
    chosen = dict.fromkeys([*peaks[:1], *peaks[np.argsort(-coherence[peaks])[:4]]])
    return [_refined(usual / parts[peak], jumps) for peak in chosen] or [usual]


def _refined(turn: float, jumps: Floats) -> float:
    counts = np.rint(jumps / turn)
    fits = (np.abs(jumps - counts * turn) < 0.3 * turn) & (counts > 0)
    return float(jumps[fits].sum() / counts[fits].sum()) if fits.any() else turn


def _bits(model: TraceModel, points: Rows) -> float:
    """The entropy of a point's moves, with large ones grouped by their size."""
    moves = find_moves(model, points)
    extra = np.maximum(np.frexp(moves.astype(np.float32))[1] - 5, 0)
    tokens = (moves >> extra) + 32 + 64 * extra + 2048 * np.arange(len(moves))[:, None]
    counts = np.bincount(tokens.ravel())
    counts = counts[counts > 0]
    return float((extra.sum() - np.dot(counts, np.log2(counts / moves.shape[1]))) / moves.shape[1])
