"""A float that a driver scales from an integer takes few values. Its rank among them is that integer again."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Bytes, Input, chunk
from smart_recorder.hyperframe.codecs.rows import fields
from smart_recorder.hyperframe.codecs.rows.plan import FIELD, ORDER

_SIZES = 8, 4
_ALIGNMENT_ORIGIN = 4  # CDR aligns from the end of its header
_SAMPLE_BYTES = 1 << 19
_MIN_RECURRING, _MIN_CHANGING = 0.5, 0.1


class Palette(NamedTuple):
    """The words of `size` bytes that follow one another from byte `start` of a row, and which of them use it."""

    size: int
    start: int
    is_used: NDArray[np.bool_]

    def words(self, table: Bytes) -> NDArray[Any]:
        shape = len(table), len(self.is_used)
        return np.ndarray(shape, f"<u{self.size}", table, self.start, (table.shape[1], self.size))


def propose(table: Bytes) -> list[Palette]:
    """For the words that look like floats, and whose values change but recur."""
    sample, palettes = table[: max(16, _SAMPLE_BYTES // table.shape[1])], []
    is_free = np.ones(table.shape[1], bool)
    for size in _SIZES:
        start = _ALIGNMENT_ORIGIN % size
        free = is_free[start:][: max(0, len(is_free) - start) // size * size].reshape(-1, size)
        if not len(free):
            continue
        words = Palette(size, start, free[:, 0]).words(sample)
        is_used = free.all(axis=1) & _are_floats(words) & ((words[1:] != words[:-1]).mean(axis=0) > _MIN_CHANGING)
        if size == 8:  # two floats side by side look like a double
            halves = words.astype("<u4")
            is_used &= ~(_are_floats(halves) & halves.any(axis=0))
        values = words[:, is_used]
        _, ranks, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
        is_used[is_used] = (counts[ranks] > 1).reshape(values.shape).mean(axis=0) > _MIN_RECURRING
        if is_used.any():
            palettes.append(Palette(size, start, is_used))
            free[is_used] = False
    return palettes


def _are_floats(words: NDArray[Any]) -> NDArray[np.bool_]:
    """For each column, whether its values have the size of measurements."""
    with np.errstate(invalid="ignore"):
        magnitudes = np.abs(words.view(f"<f{words.itemsize}"))
        is_float = ((magnitudes > 1e-9) & (magnitudes < 1e9)) | (words == 0) | ~np.isfinite(magnitudes)
    return np.asarray(is_float.all(axis=0))


def apply(table: Bytes, palettes: Sequence[Palette]) -> list[bytes]:
    """Puts the ranks in place of the values, and returns the coded palettes."""
    parts = [bytes([len(palettes)])]
    for palette in palettes:
        words = palette.words(table)
        values = words[:, palette.is_used]
        bits, ranks, counts = np.unique(values.ravel(), return_inverse=True, return_counts=True)
        positive = int(np.count_nonzero(bits.view(f"<i{palette.size}") >= 0))
        order = np.concatenate((np.arange(len(bits) - 1, positive - 1, -1), np.arange(positive)))
        if counts[order[-1]] > counts[order[0]]:  # as infinity for no return, which is best skipped as a zero
            order = np.roll(order, 1)
        words[:, palette.is_used] = np.argsort(order)[ranks].reshape(values.shape)
        plan = np.array([(palette.size.bit_length() - 1 | ORDER, 0, 0)], FIELD)
        parts += (
            struct.pack("<BBI", palette.size, palette.start, len(bits)),
            chunk(palette.is_used.view(np.uint8)),
            *fields.encode(bits[order].view(np.uint8).reshape(-1, palette.size), plan),
        )
    return parts


def read(coded: Input, rows: int, stride: int) -> list[tuple[Palette, NDArray[Any]]]:
    if (count := coded.byte()) > len(_SIZES):
        raise DamageError(f"{count} palettes are over the limit of {len(_SIZES)}")
    palettes = []
    for _ in range(count):
        size, start, length = coded.unpack("<BBI")
        if size not in _SIZES or not 0 < length <= rows * ((stride - start) // size):
            raise DamageError(f"a palette of {length} values of {size} bytes does not fit {rows} rows of {stride}")
        palette = Palette(size, start, coded.chunk((stride - start) // size) != 0)
        palettes.append((palette, fields.decode(coded, length, size).ravel().view(f"<u{size}")))
    return palettes


def undo(table: Bytes, palette: Palette, entries: NDArray[Any]) -> None:
    words = palette.words(table)
    ranks = words[:, palette.is_used]
    if ranks.size and ranks.max() >= len(entries):
        raise DamageError(f"a palette of {len(entries)} values has no entry {ranks.max()}")
    words[:, palette.is_used] = entries[ranks.astype(np.intp)]
