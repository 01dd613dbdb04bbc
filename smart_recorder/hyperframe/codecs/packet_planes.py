"""Layout 4. A lidar packet is a row of like blocks, so its planes are taken at the blocks' period."""

import struct

import numpy as np

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Bytes, Input, chunk, from_planes, to_planes

MAX_PERIOD = 4096
_MIN_PERIOD = 16
_SAMPLE_BYTES = 16384


def find_period(packets: Bytes) -> int:
    """The shift at which a packet is most like itself."""
    sample = packets[: 1 + _SAMPLE_BYTES // packets.shape[1]]
    shifts = range(_MIN_PERIOD, min(packets.shape[1] // 2, MAX_PERIOD) + 1)
    likeness = [
        np.count_nonzero(sample[:, shift:] == sample[:, :-shift]) / (packets.shape[1] - shift) for shift in shifts
    ]
    best = max(likeness, default=0)
    return next((s for s, like in zip(shifts, likeness, strict=True) if like >= 0.95 * best), packets.shape[1])


def encode(packets: Bytes, period: int) -> list[bytes]:
    used = packets.shape[1] // period * period
    blocks = to_planes(packets[:, :used].reshape(-1, period))
    return [
        struct.pack("<I", period),
        chunk(blocks.ravel(), delta=True),
        chunk(packets[:, used:].T.ravel(), delta=True),
    ]


def decode(coded: Input, packets: Bytes) -> None:
    (period,), (count, size) = coded.unpack("<I"), packets.shape
    if not 0 < period <= min(size, MAX_PERIOD):
        raise DamageError(f"a period of {period} does not fit packets of {size} bytes")
    used = size // period * period
    blocks = np.empty((count * (size // period), period), np.uint8)
    from_planes(coded.chunk(count * used).reshape(period, len(blocks)), blocks)
    packets[:, :used] = blocks.reshape(count, used)
    packets[:, used:] = coded.chunk(count * (size - used)).reshape(size - used, count).T
