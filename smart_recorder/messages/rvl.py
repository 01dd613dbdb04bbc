"""Decodes RVL, the run-length and variable-length code for depth images that compressedDepth can use."""

import struct

import numpy as np
from numpy.typing import NDArray

MAX_PIXELS = 50_000_000  # a few bytes can claim any number of zeros
_SIZE = struct.Struct("<II")
_MAX_NIBBLES = 11  # of a 32-bit number


def _numbers(data: bytes) -> NDArray[np.int64]:
    """Each little-endian word is read from its top. A nibble has three bits, lowest first, and a flag for more."""
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.column_stack((octets >> 4, octets & 15)).reshape(-1)
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if (longest := int(lengths.max(initial=0))) > _MAX_NIBBLES:
        raise ValueError("its RVL data holds a number of more than 32 bits")
    numbers = nibbles[ends].astype(np.int64)
    for back in range(1, longest):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
    return numbers


def decode_rvl(data: bytes) -> NDArray[np.uint16]:
    """`data` is the width and height, and then runs: a count of zeros, a count of other pixels, and their steps."""
    if len(data) < _SIZE.size:
        raise ValueError("its RVL data is cut off")
    width, height = _SIZE.unpack_from(data)
    if not 0 < (total := width * height) <= MAX_PIXELS:
        raise ValueError(f"its RVL data claims {width} by {height} pixels; from 1 to {MAX_PIXELS:,} are read")
    numbers = _numbers(data[_SIZE.size :])
    is_step, is_filled = np.zeros(len(numbers), bool), np.zeros(total, bool)
    position = pixel = 0
    while pixel < total and position + 2 <= len(numbers):
        zeros, filled = numbers[position : position + 2].tolist()
        position, pixel = position + 2 + filled, pixel + zeros + filled
        is_step[position - filled : position] = is_filled[pixel - filled : pixel] = True
    if pixel != total or position > len(numbers):
        raise ValueError(f"its RVL data does not hold {width} by {height} pixels")
    steps, pixels = numbers[is_step], np.zeros(total, np.uint16)
    pixels[is_filled] = np.cumsum(steps >> 1 ^ -(steps & 1)).astype(np.uint16)
    return pixels.reshape(height, width)
