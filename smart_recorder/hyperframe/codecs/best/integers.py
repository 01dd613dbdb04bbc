"""Stores integers that are mostly near zero, as bytes on which zstd's Huffman coder does well.

Huffman codes spend at least a bit on a byte, so small values share bytes, and rare large ones move to a next level.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Bytes, Input, chunk
from smart_recorder.hyperframe.codecs.best import kernels

Unsigned = NDArray["np.unsignedinteger[Any]"]  # in quotes, since numpy 1.21 cannot subscript its types

_END, _LOW_BYTE = 0, 9
_MAX_LEVELS, _FREE_LEVELS = 16, 6
# A level of so many bits is used if no more than this share of the values overflows it.
_OVERFLOW = {1: 0.2, 2: 0.15, 4: 0.05, 8: 0.45}
_SAMPLES = 256
_FEW = 24  # values, for which no level pays
_SPREAD = {
    bits: np.ascontiguousarray((np.arange(256)[:, None] >> np.arange(0, 8, bits) & 2**bits - 1).astype(np.uint8))
    .view(f"<u{8 // bits}")
    .ravel()
    for bits in (2, 4)
}


def signed(values: Unsigned) -> NDArray["np.signedinteger[Any]"]:
    return values.view(f"<i{values.itemsize}")


def zigzag(values: Unsigned) -> Unsigned:
    """0, -1, 1, -2 become 0, 1, 2, 3."""
    folded: Unsigned = (signed(values) >> (8 * values.itemsize - 1)).view(values.dtype)
    folded ^= values + values
    return folded


def unzigzag(values: Unsigned) -> Unsigned:
    one = values.dtype.type(1)
    unfolded: Unsigned = np.negative(values & one)
    unfolded ^= values >> one
    return unfolded


def pack_integers(values: Unsigned) -> list[bytes]:
    parts: list[bytes] = []
    while np.count_nonzero(values[:_FEW]) or values.any():
        level = _choose_level(values) if len(parts) < 2 * _FREE_LEVELS and len(values) > _FEW else _LOW_BYTE
        if level == _LOW_BYTE:
            symbols = values.astype(np.uint8)
            values = values >> values.dtype.type(8) if values.itemsize > 1 else values[:0]
        else:
            symbols, values = split_level(values, level)
        parts += bytes([level]), chunk(symbols, search="sparing")
    return [*parts, bytes([_END])]


def split_level(values: Unsigned, bits: int) -> tuple[Bytes, Unsigned]:
    """The symbols, and what is left of the values that overflow theirs."""
    if kernels.compiled:
        symbols, rest = np.empty(-(-len(values) * bits // 8), np.uint8), np.empty_like(values)
        count = kernels.compiled.split_level(values.itemsize, bits, np.ascontiguousarray(values), symbols, rest)
        return symbols, rest[:count]
    top = values.dtype.type(2**bits - 1)
    overflows = values >= top
    shared = np.packbits(overflows, bitorder="little") if bits == 1 else _share_bytes(np.minimum(values, top), bits)
    return shared, values.compress(overflows) - top


def _choose_level(values: Unsigned) -> int:
    sample = np.sort(values[:: len(values) // _SAMPLES | 1])
    for bits, share in _OVERFLOW.items():
        if bits < 8 * values.itemsize and int(sample[int((1 - share) * len(sample))]) < 2**bits - 1:
            return bits
    return _LOW_BYTE


def _share_bytes(values: Unsigned, bits: int) -> Bytes:
    if bits == 8:
        return values.astype(np.uint8)
    group = 8 // bits
    symbols = np.zeros(len(values) + -len(values) % group, np.uint8)
    symbols[: len(values)] = values
    words = symbols.view(f"<u{group}")
    # The product gathers the four pairs of bits in its top byte.
    shared = words | words >> np.uint16(4) if bits == 4 else words * np.uint32(0x01041040) >> np.uint32(24)
    return np.asarray(shared, np.uint8)


def unpack_integers(coded: Input, count: int, dtype: "np.dtype[Any]", depth: int = 0) -> Unsigned | None:
    """None stands for all zeros."""
    level = coded.byte()
    if level == _END:
        return None
    if depth == _MAX_LEVELS or not (level == _LOW_BYTE or level in _OVERFLOW):
        raise DamageError(f"level {level} at depth {depth} is not valid")
    bits = min(level, 8)
    stored = coded.chunk(-(-count * bits // 8))
    higher = count if level == _LOW_BYTE else count_overflows(stored, bits, count)
    return join_level(level, stored, unpack_integers(coded, higher, dtype, depth + 1), count, dtype)


def _symbols(stored: Bytes, bits: int, count: int) -> Bytes:
    if bits == 1:
        return np.unpackbits(stored, count=count, bitorder="little")
    return stored if bits == 8 else _SPREAD[bits].take(stored).view(np.uint8)[:count]


def count_overflows(stored: Bytes, bits: int, count: int) -> int:
    if kernels.compiled:
        return int(kernels.compiled.count_overflows(bits, count, stored))
    return int(np.count_nonzero(_symbols(stored, bits, count) == 2**bits - 1))


def join_level(level: int, stored: Bytes, rest: Unsigned | None, count: int, dtype: "np.dtype[Any]") -> Unsigned:
    """The values, from a level's symbols and from what the levels after it hold."""
    if kernels.compiled:
        values: Unsigned = np.empty(count, dtype)
        kernels.compiled.join_level(dtype.itemsize, level, stored, b"" if rest is None else rest, values)
        return values
    symbols = _symbols(stored, min(level, 8), count)
    values = symbols.astype(dtype)
    if rest is not None and level != _LOW_BYTE:
        values[symbols == 2**level - 1] += rest
    elif rest is not None and dtype.itemsize > 1:
        values |= rest << dtype.type(8)
    return values
