"""Tells the beams apart in a cloud that does not name them: by the points' order, or by their elevation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smart_recorder.hyperframe.codecs.best.beams import Singles
from smart_recorder.hyperframe.codecs.best.table import Floats

_MAX_BEAMS = 256
_SAMPLES, _FEW_SAMPLES = 20_000, 2000
_BIN, _MAX_SLOPE = 2e-4, 2.0  # of slopes
_BINS = round(2 * _MAX_SLOPE / _BIN)
_SPACING = 5  # bins; no lidar has beams closer than this, which is 0.06 degrees


def find_period(points: Floats) -> int | None:
    """After how many points the same beam fires again, if they take turns without fail. Invalid points are NaN."""
    x, y, z = points
    slopes = z / np.hypot(x, y)
    if len(slopes) <= 2 * _MAX_BEAMS:
        return None
    rows = np.random.default_rng(0).integers(_MAX_BEAMS, len(slopes), _FEW_SAMPLES // 2)
    changes = np.abs(slopes[rows - np.arange(1, _MAX_BEAMS + 1)[:, None]] - slopes[rows])
    known = np.isfinite(changes)
    bits = np.log2(np.where(known, changes, 0) / _BIN + 1).sum(axis=1) / known.sum(axis=1)
    bits[known.sum(axis=1) < len(rows) // 10] = np.inf
    period = int(np.argmax(bits < bits.min() + 0.3))
    return period + 1 if bits[period] < bits[0] - 1.5 else None


@dataclass(frozen=True)
class Fan:
    """Beams that leave a circle around the axis, each at its own slope."""

    height: float
    radius: float
    beam_at: NDArray[np.uint8]  # by bin

    def beams(self, x: Singles, y: Singles, z: Singles) -> NDArray[np.uint8]:
        slopes = (z - np.float32(self.height)) / (np.sqrt(x * x + y * y) - np.float32(self.radius))
        return self.beam_at.take(_bins(slopes), mode="clip")


def _bins(slopes: Singles | Floats) -> NDArray[np.int32]:
    return (slopes * np.float32(1 / _BIN) + np.float32(_BINS / 2)).astype(np.int32)


def find_fan(points: Floats) -> Fan | None:
    """`points` are 3 rows of valid points. None unless their slopes crowd around a few values."""
    x, y, z = points[:, np.random.default_rng(0).permutation(points.shape[1])[:_SAMPLES]]
    reach = np.hypot(x, y)
    height, radius = _origin(reach[:_FEW_SAMPLES], z[:_FEW_SAMPLES])
    bins = np.clip(_bins((z - height) / (reach - radius)), 0, _BINS - 1)
    counts = np.convolve(np.bincount(bins, minlength=_BINS), np.ones(3), "same")
    # A peak must tower over its surroundings, since near points scatter around their beam.
    peaks: list[int] = []
    shadow, distances = np.full(_BINS, 2.0), np.arange(_BINS)
    while len(peaks) < _MAX_BEAMS and counts[peak := int(np.argmax(counts * (counts > shadow)))] > shadow[peak]:
        peaks.append(peak)
        apart = np.abs(distances - peak)
        np.maximum(
            shadow, np.where(apart < _SPACING, np.inf, counts[peak] * (3 / np.maximum(apart, 1)) ** 2), out=shadow
        )
    if len(peaks) < 2 or counts[peaks].sum() < 0.5 * len(bins):
        return None
    centres = np.sort(peaks)
    return Fan(height, radius, np.searchsorted((centres[1:] + centres[:-1]) / 2, distances).astype(np.uint8))


def _origin(reach: Floats, z: Floats) -> tuple[float, float]:
    """The height and radius from which the slopes look the most crowded."""

    def spread(origin: tuple[float, float]) -> float:
        slopes = np.sort((z - origin[0]) / (reach - origin[1]))
        return float(np.log(slopes[4:] - slopes[:-4] + _BIN / 10).mean())

    height, radius = min(((float(height), 0.0) for height in np.arange(-12, 13) * 0.02), key=spread)
    for step in 0.016 / 2 ** np.arange(6):
        around = [(height + up * step, radius + out * step) for up in (0, -1, 1) for out in (0, -1, 1)]
        height, radius = min(around, key=spread)
    return height, radius
