"""Decodes fields with numpy alone, where the native module is not built."""

import numpy as np

from smart_recorder.hyperframe.chunks import Bytes
from smart_recorder.hyperframe.codecs.rows.plan import BIG_ENDIAN, ORDER, SKIPS_ZEROS, Plan

_KEPT_BITS = {1: 7, 2: 4, 4: 3, 8: 2}
_ONE = np.uint64(1)


def decode(values: Bytes, filled: Bytes, plan: Plan, symbols: Bytes, extra: Bytes) -> int:
    """Takes and returns what `decode` of native/_fields.cpp does."""
    words = extra[: len(extra) // 8 * 8].view("<u8")
    offset = position = 0
    for (mode, _, distance), own in zip(plan.tolist(), symbols, strict=True):
        size = 1 << (mode & 3)
        kept, integer = _KEPT_BITS[size], np.dtype(f"{'>' if mode & BIG_ENDIAN else '<'}u{size}")
        is_value = own.astype(np.int64) < (8 * size - kept + 1) << kept
        symbol = own.astype(np.int64) * is_value
        lengths = np.maximum(symbol >> kept, 1) - 1
        starts = position + np.cumsum(lengths) - lengths
        word, shift = np.minimum(starts >> 6, len(words) - 2), (starts & 63).astype(np.uint64)
        bits = words[word] >> shift | words[word + 1] << _ONE << (np.uint64(63) - shift)
        scale = _ONE << lengths.astype(np.uint64)
        folded = (symbol - (lengths << kept)).astype(np.uint64) * scale | bits & (scale - _ONE)
        column = folded >> _ONE ^ -(folded & _ONE)
        for _ in range(mode // ORDER % 4):
            column = np.cumsum(column)
        if distance:
            references = (filled if mode & SKIPS_ZEROS else values)[:, offset - distance :][:, :size]
            column += references.copy().view(integer)[:, 0]
        filled[:, offset : offset + size] = column.astype(integer)[:, None].view(np.uint8)
        values[:, offset : offset + size] = filled[:, offset : offset + size] * is_value[:, None]
        offset, position = offset + size, position + int(lengths.sum())
    return (position + 7) // 8
