"""Layout 8. Packets, and messages of one size, are rows of a table whose fields are found from the bytes."""

import struct
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.cdr import Raster
from smart_recorder.hyperframe.chunks import Buffer, Bytes, Input, Payloads, as_array, chunk
from smart_recorder.hyperframe.codecs.rows import fields, palettes
from smart_recorder.hyperframe.codecs.rows.fitting import fit_plan
from smart_recorder.hyperframe.codecs.rows.periods import find_periods
from smart_recorder.hyperframe.codecs.rows.plan import MAX_STRIDE, Plan
from smart_recorder.hyperframe.layout import MAX_MESSAGES

LAYOUT = 8
_MIN_ROWS = 8
_MIN_PERIODIC = 2048  # bytes of a message that is searched for rows within it
_SPAN = np.dtype("<u4")


class Model(NamedTuple):
    """With `is_whole`, a row is a message of that size. Otherwise each message ends with as many rows as fit."""

    stride: int
    is_whole: bool
    palettes: list[palettes.Palette]
    plan: Plan


def fit(payloads: Payloads, raster: Raster | None) -> list[Model]:
    """The models that are worth a trial. There are none without the native module."""
    models = []
    for stride, is_whole in _shapes(payloads, raster) if fields.kernel else ():
        if (split := _split(payloads, raster, stride, is_whole=is_whole)) is None:
            continue
        _, _, table = split
        models.append(Model(stride, is_whole, [], fit_plan(table)))
        if proposed := palettes.propose(table):
            palettes.apply(table, proposed)
            models.append(Model(stride, is_whole, proposed, fit_plan(table)))
    return models


def _shapes(payloads: Payloads, raster: Raster | None) -> list[tuple[int, bool]]:
    data, sizes = payloads
    if raster:
        return [(raster.item_size, False)]
    shapes = [(max(Counter(sizes).items(), key=lambda item: item[0] * (item[1] - 1))[0], True)]
    if (largest := max(sizes)) >= _MIN_PERIODIC:
        start = sum(sizes[: sizes.index(largest)])
        shapes += [(period, False) for period in find_periods(as_array(data)[start : start + largest])]
    return shapes


def _split(
    payloads: Payloads, raster: Raster | None, stride: int, *, is_whole: bool
) -> tuple[NDArray[Any], Bytes, Bytes] | None:
    """The spans, the bytes outside the rows, and the rows. None if there are too few."""
    if not 0 < stride <= MAX_STRIDE:
        return None
    data, sizes = as_array(payloads.data), np.array(payloads.sizes)
    if raster:
        ends, counts = np.array([raster.offset + raster.size]), np.array([raster.size // stride])
    else:
        ends, counts = np.cumsum(sizes), (sizes == stride).astype(int) if is_whole else sizes // stride
    if counts.sum() < _MIN_ROWS:
        return None
    ends, counts = ends[counts > 0], counts[counts > 0]
    gaps = ends - counts * stride - np.append(0, ends[:-1])
    firsts = np.append(0, 1 + np.flatnonzero(gaps[1:]))
    spans = np.stack((gaps[firsts], np.add.reduceat(counts, firsts)), axis=1).astype(_SPAN)
    pieces = np.split(data, np.cumsum(spans * np.array([1, stride])))
    return spans, np.concatenate(pieces[::2]), np.concatenate(pieces[1::2]).reshape(-1, stride)


def encode(payloads: Payloads, raster: Raster | None, model: Model) -> list[bytes] | None:
    """None if the messages do not have the model's rows."""
    if (split := _split(payloads, raster, model.stride, is_whole=model.is_whole)) is None:
        return None
    spans, others, table = split
    return [
        struct.pack("<BHI", LAYOUT, model.stride, len(spans)),
        chunk(spans.view(np.uint8).T.ravel()),
        chunk(others, search="thorough"),
        *palettes.apply(table, model.palettes),
        *fields.encode(table, model.plan),
    ]


def decode(coded: Input, size: int) -> Buffer:
    """From after the layout's number."""
    stride, count = coded.unpack("<HI")
    if not stride or not 0 < count <= min(size // stride, MAX_MESSAGES):
        raise DamageError(f"{count} spans of rows of {stride} bytes do not fit {size} bytes")
    spans = coded.chunk(2 * _SPAN.itemsize * count).reshape(-1, count).T.copy().view(_SPAN).astype(np.int64)
    gaps, rows = spans.sum(axis=0).tolist()
    if rows < _MIN_ROWS or gaps + rows * stride > size:
        raise DamageError(f"{rows} rows of {stride} bytes are too few, or do not fit {size} bytes")
    others = coded.chunk(size - rows * stride)
    used = palettes.read(coded, rows, stride)
    table = fields.decode(coded, rows, stride)
    for palette, entries in used:
        palettes.undo(table, palette, entries)
    if not len(others):
        return table.ravel().data
    lengths = np.append(spans * [1, stride], len(others) - gaps)
    is_row = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    data = np.empty(size, np.uint8)
    data[is_row], data[~is_row] = table.ravel(), others
    return data.data
