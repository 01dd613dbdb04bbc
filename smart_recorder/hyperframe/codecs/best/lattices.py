"""Finds the step of values that were computed from integers, as in `value = base + n * step`."""

import numpy as np

from smart_recorder.hyperframe.codecs.best.table import Floats, Indexes

_MIN_GAPS = 8
_AGREEMENT = 0.9


def find_step(values: Floats, groups: Indexes, noise: float) -> float | None:
    """Each group, such as a beam, may have its own base. `noise` bounds the rounding of one value."""
    order = np.lexsort((values, groups))
    values, groups = values[order], groups[order]

    def gaps(lag: int) -> Floats:
        found: Floats = (values[lag:] - values[:-lag])[groups[lag:] == groups[:-lag]]
        return found[found > 4 * noise]

    nearest = gaps(1)
    if len(nearest) < _MIN_GAPS:
        return None
    spans = np.concatenate(
        [gaps(4**power)[:: 1 + len(values) // 4000] for power in range(10) if 4**power < len(values)]
    )
    for share in (0.02, 0.3):
        smallest = float(np.quantile(nearest, share))
        smallest = (
            float(np.median(nearest[np.abs(nearest - smallest) < 0.2 * smallest])) if len(nearest) > 100 else smallest
        )
        for divisor in (1, 2, 3, 4, 5):
            if smallest / divisor > 4 * noise and (step := _refine(smallest / divisor, spans)):
                return step
    return None


def _refine(step: float, spans: Floats) -> float | None:
    """Each round trusts the step for longer spans, and those pin it down further."""
    reach = 8.0
    while True:
        near = spans[spans < (reach + 0.5) * step]
        counts = np.rint(near / step)
        fits = np.abs(near - counts * step) < 0.2 * step
        if len(near) >= _MIN_GAPS and fits.mean() < _AGREEMENT - 0.15:
            return None
        if weight := np.dot(counts[fits], counts[fits]):
            step = float(np.dot(near[fits], counts[fits]) / weight)
        if len(near) == len(spans) or reach > 2**31:
            return step if len(near) and fits.mean() >= _AGREEMENT else None
        reach *= 4


def find_bases(values: Floats, groups: Indexes, step: float, count: int) -> Floats:
    """For each of `count` groups, the base within half a step of zero."""
    phase = values * (2 * np.pi / step)
    rough = np.arctan2(np.bincount(groups, np.sin(phase), count), np.bincount(groups, np.cos(phase), count))
    bases = rough * (step / (2 * np.pi))
    rest = values - bases[groups]
    rest -= np.rint(rest / step) * step
    weights = (np.abs(rest) < 0.2 * step) / (np.abs(values) + step) ** 2  # small floats are the precise ones
    refined: Floats = bases + np.bincount(groups, rest * weights, count) / np.maximum(
        np.bincount(groups, weights, count), 1e-300
    )
    return refined


def plausible_steps(step: float) -> list[float]:
    """What a programmer may have typed to get nearly `step`, as a double and as a float; then `step` itself."""
    typed = [float(f"{step:.4g}"), 1 / float(f"{1 / step:.5g}"), np.radians(float(f"{np.degrees(step):.4g}"))]
    near = [float(value) for value in typed if abs(value - step) < 2e-6 * step][:1]
    return list(dict.fromkeys([*near, *(float(np.float32(value)) for value in near), step]))
