"""Finds the distances at which bytes resemble each other."""

import numpy as np
from numpy.typing import NDArray

from smart_recorder.hyperframe.chunks import Bytes

_SAMPLE_BYTES = 1 << 16
_MIN_PERIOD, _MIN_REPEATS, _MAX_REPEATS = 8, 6, 32
_MIN_LIKENESS = 0.02
_SHARES = 0.9, 0.5  # of the best score, which a shorter period must reach
# Bytes as points of a circle, in a scrambled order: only equal ones correlate.
_PHASES = np.exp(2j * np.pi * (np.arange(256) ** 3 % 257 + np.arange(256) * 97) / 257)


def _likeness(rows: Bytes) -> NDArray[np.float64]:
    """For each shift along the rows, about how much more often than by chance it brings equal bytes together."""
    signal, length = _PHASES[rows], rows.shape[1]
    spectrum = np.fft.fft(signal - signal.mean(), 2 << (length - 1).bit_length())
    sums: NDArray[np.float64] = np.fft.ifft((spectrum.real**2 + spectrum.imag**2).sum(axis=0))[:length].real
    return sums / max(sums[0], 1)


def find_periods(message: Bytes) -> list[int]:
    """Likely sizes of the packets or items that a message ends with.

    Neighbouring blocks of a packet may be more alike than two packets are, but only the packets' likeness lasts over
    many multiples of the distance.
    """
    sample = message[-_SAMPLE_BYTES:]
    periods = np.arange(_MIN_PERIOD, len(sample) // _MIN_REPEATS)
    if not len(periods):
        return []
    reach = len(sample) * 3 // 4
    likeness = _likeness(sample[None])[:reach] / (1 - np.arange(reach) / len(sample))
    repeats = (reach - 1) // periods
    totals = sum(likeness[periods * (1 + (repeats - 1) * n // (_MAX_REPEATS - 1))] for n in range(_MAX_REPEATS))
    scores = np.asarray(totals) / _MAX_REPEATS
    if scores.max() < _MIN_LIKENESS:
        return []
    return sorted({int(periods[np.argmax(scores >= share * scores.max())]) for share in _SHARES})


def find_distances(table: Bytes, count: int) -> list[int]:
    """Within a row, the most promising first."""
    sample = table[:: 1 + 2 * table.size // _SAMPLE_BYTES]
    return [int(shift) + 1 for shift in np.argsort(-_likeness(sample)[1:], kind="stable")[:count]]
