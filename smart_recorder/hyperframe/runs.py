"""Sorts a window's messages into runs, each of which becomes a sub-frame."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel
from smart_recorder.hyperframe.cdr import RASTER_KINDS, kind_of
from smart_recorder.hyperframe.chunks import Bytes, Payloads

_RUN_BYTES, _LONG_RUN_BYTES = 1 << 20, 2 << 20
_LARGE_MESSAGE = 16 << 10


class Run(NamedTuple):
    """Messages of one channel. `time` and `order` are the first one's, and `table` is as a sub-frame stores it."""

    channel: Channel
    time: int
    order: int
    table: Bytes
    payloads: Payloads


def split_runs(batch: Batch, *, long: bool = False) -> Iterator[Run]:
    """A big message stands alone, and small ones share a run. The arithmetic is done once, for all the runs.

    With `long`, a big message stands alone only if it may have a raster.
    """
    if not batch:
        return
    rows = batch.rows[np.argsort(batch.rows["channel"], kind="stable")]
    is_alone = rows["size"] > _LARGE_MESSAGE
    if long:
        has_raster = np.array([kind_of(channel) in RASTER_KINDS for channel in batch.channels])
        is_alone &= has_raster[rows["channel"]] | (rows["size"] > _LONG_RUN_BYTES)
    starts = _run_starts(rows, is_alone, _LONG_RUN_BYTES if long else _RUN_BYTES)
    planes = table_planes(rows, starts)
    pieces, sizes = _pieces(batch, rows, starts), rows["size"].tolist()
    ends = [*starts[1:].tolist(), len(rows)]
    for (channel, time, _, order, *_), start, end in zip(rows[starts].tolist(), starts.tolist(), ends, strict=True):
        payloads = Payloads(b"".join(next(pieces)), sizes[start:end])
        yield Run(batch.channels[channel], time, order, planes[:, start:end].ravel(), payloads)


def table_planes(rows: NDArray[Any], starts: NDArray[Any]) -> Bytes:
    """The 32 planes of the message tables of the runs that begin at `starts`."""
    table = np.stack((rows["time"], rows["publish_time"] - rows["time"], rows["order"], rows["size"])).astype("<i8")
    table[0:3:2, 1:] -= table[0:3:2, :-1].copy()
    table[0:3:2, starts] = 0
    return table.view(np.uint8).reshape(4, -1, 8).transpose(0, 2, 1).reshape(32, -1)


def _run_starts(rows: NDArray[Any], is_alone: NDArray[np.bool_], limit: int) -> NDArray[Any]:
    is_start = np.ones(len(rows), bool)
    is_start[1:] = (rows["channel"][1:] != rows["channel"][:-1]) | is_alone[1:] | is_alone[:-1]
    starts, totals = np.flatnonzero(is_start), np.concatenate(([0], np.cumsum(rows["size"])))
    ends = np.append(starts[1:], len(rows))
    is_long = (totals[ends] - totals[starts] > limit) & (ends - starts > 1)
    for start, end in zip(starts[is_long], ends[is_long], strict=True):
        while (start := np.searchsorted(totals, totals[start] + limit, "right") - 1) < end:
            is_start[start] = True
    return np.flatnonzero(is_start)


def _pieces(batch: Batch, rows: NDArray[Any], starts: NDArray[Any]) -> Iterator[list[bytes]]:
    """For each run, its bytes in as few pieces as they lie in the blocks."""
    ends = rows["offset"] + rows["size"]
    begins_run = np.zeros(len(rows), bool)
    begins_run[starts] = True
    begins_piece = begins_run.copy()
    begins_piece[1:] |= (rows["block"][1:] != rows["block"][:-1]) | (rows["offset"][1:] != ends[:-1])
    firsts = np.flatnonzero(begins_piece)
    lasts = np.append(firsts[1:], len(rows)) - 1
    columns = begins_run[firsts], rows["block"][firsts], rows["offset"][firsts], ends[lasts]
    pieces: list[bytes] = []
    for is_new_run, block, begin, end in zip(*(column.tolist() for column in columns), strict=True):
        if is_new_run and pieces:
            yield pieces
            pieces = []
        pieces.append(batch.blocks[block][begin:end])
    yield pieces
