"""A bundle is a sub-frame with the messages of several channels, in their order of arrival."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import DamageError
from smart_recorder.core.model import Channel
from smart_recorder.hyperframe import layout
from smart_recorder.hyperframe.cdr import Kind
from smart_recorder.hyperframe.chunks import Buffer, Input, Payloads, Search, chunk
from smart_recorder.hyperframe.codecs import fast
from smart_recorder.hyperframe.layout import SubFrameHeader
from smart_recorder.hyperframe.runs import Run, table_planes
from smart_recorder.hyperframe.subframe import (
    Expanded,
    SubFrame,
    batch_of,
    check_subframe,
    encode_subframe,
    expand_body,
)

_ID = np.dtype("<u4")


def encode_bundle(batch: Batch, search: Search = "far") -> SubFrame:
    """Its body lacks the channel ids, which only a stream can give."""
    first, rows = batch[0], batch.rows
    payloads = Payloads(_joined(batch.blocks, rows), rows["size"].tolist())
    run = Run(first.channel, first.time, first.order, table_planes(rows, np.zeros(1, int)).ravel(), payloads)
    coded = encode_subframe(run, "best", lambda payloads, _: fast.encode_plain(payloads, search))
    header = coded.header._replace(kind=Kind.OTHER, flags=layout.BUNDLE, width=0, height=0)
    return SubFrame(first.channel, header, coded.body, layout.NO_SENSOR_TIME, Batch(batch.channels, (), rows))


def _joined(blocks: Sequence[bytes], rows: NDArray[Any]) -> bytes:
    spans = rows[["block", "offset", "size"]].tolist()
    return b"".join([blocks[block][offset : offset + size] for block, offset, size in spans])


def pack_ids(ids: NDArray[Any]) -> bytes:
    return chunk(ids.astype(_ID)[:, None].view(np.uint8).T.ravel(), search="thorough")


def with_ids(bundle: SubFrame, channel_ids: Mapping[Channel, int]) -> SubFrame:
    members = bundle.members
    ids = np.array([channel_ids.get(channel, 0) for channel in members.channels])[members.rows["channel"]]
    body = b"".join((pack_ids(ids), *bundle.body))
    return bundle._replace(header=bundle.header._replace(body_size=len(body), body_crc=zlib.crc32(body)), body=[body])


def read_ids(header: SubFrameHeader, coded: Input) -> dict[int, NDArray[np.intp]]:
    """The positions of each channel's messages."""
    ids = coded.chunk(_ID.itemsize * header.messages).reshape(_ID.itemsize, -1).T.copy().view(_ID).ravel()
    order = np.argsort(ids, kind="stable")
    distinct, starts = np.unique(ids[order], return_index=True)
    if len(distinct) > layout.MAX_SUBFRAMES:
        raise DamageError(f"a bundle of {len(distinct)} channels is over the limit of {layout.MAX_SUBFRAMES}")
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


class OpenBundle:
    """A decompressed bundle, which gives each channel's part as if it were a sub-frame of its own."""

    def __init__(self, header: SubFrameHeader, body: Buffer, channel: Channel) -> None:
        check_subframe(header, body, channel, is_bundle=True)
        coded = Input(body)
        self._header, self._positions = header, read_ids(header, coded)
        self._batch = batch_of([expand_body(header, coded, channel)])

    def part(self, number: int, channel: Channel, messages: int) -> Expanded:
        if len(self._positions.get(number, ())) != messages or not messages:
            raise DamageError("a sub-frame is not the one that the index lists")
        rows = self._batch.rows[self._positions[number]]
        data = _joined(self._batch.blocks, rows)
        time, order = int(rows["time"][0]), int(rows["order"][0]) % (1 << 64)
        header = self._header._replace(channel=number, messages=messages, raw_size=len(data), time=time, order=order)
        return Expanded(channel, header, table_planes(rows, np.zeros(1, int)), data)
