"""Byte planes, then zstd. Like bytes of neighbouring points, pixels or messages resemble each other."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.cdr import Raster
from smart_recorder.hyperframe.chunks import (
    Buffer,
    Bytes,
    Input,
    Payloads,
    Search,
    as_array,
    chunk,
    from_planes,
    to_planes,
)
from smart_recorder.hyperframe.codecs import packet_planes

_PLAIN, _MESSAGE_PLANES, _ITEM_PLANES = range(3)
_PACKET_PLANES = 4
_PERIOD_LIFE = 200
_MAX_MESSAGE_STRIDE = 65536
MAX_ITEM_STRIDE = 1024
_MIN_MESSAGES = 4
_MIN_ITEMS = 256  # with fewer, a chunk a plane costs more than it saves
_SAMPLES = 1024
_METHODS_LIFE, _SAMPLE_BYTES = 100, 32768
_ALLOWANCES: tuple[tuple[Search, float], ...] = ("skimming", 1.12), ("minimal", 1.02)  # the quickest first


class _Method(NamedTuple):
    delta: bool
    search: Search = "quick"


_Chooser = Callable[[Bytes, Bytes], Sequence[_Method]]  # from the items and their planes


class Encoder:
    """For one topic. It remembers the period of its packets, or the quickest good way to code each plane."""

    def __init__(self) -> None:
        self._period: tuple[int, int] | None = None
        self._methods: list[_Method] = []
        self._age = 0

    def __call__(self, payloads: Payloads, raster: Raster | None) -> list[bytes]:
        if not raster or not raster.is_packets or raster.item_size > _MAX_MESSAGE_STRIDE:
            return encode(payloads, raster, self._learnt_methods)
        data, end = as_array(payloads.data), raster.offset + raster.size
        packets = data[raster.offset : end].reshape(-1, raster.item_size)
        self._age += 1
        is_new = self._period is None or self._period[0] != raster.item_size or self._age % _PERIOD_LIFE == 0
        if is_new or self._period is None:
            self._period = raster.item_size, packet_planes.find_period(packets)
        if not self._period[1]:
            return encode_plain(payloads, "quick")
        head = struct.pack("<BIII", _PACKET_PLANES, raster.offset, *packets.shape)
        parts = [
            head,
            chunk(np.concatenate((data[: raster.offset], data[end:]))),
            *packet_planes.encode(packets, self._period[1]),
        ]
        if is_new and sum(map(len, plain := encode_plain(payloads, "quick"))) < sum(map(len, parts)):
            self._period, parts = (raster.item_size, 0), plain
        return parts

    def _learnt_methods(self, items: Bytes, planes: Bytes) -> Sequence[_Method]:
        if len(self._methods) != len(planes):  # a topic with one message is not worth learning
            self._methods, self._age = _plain_methods(items, planes), -1
        elif self._age % _METHODS_LIFE == 0:
            self._methods = [_quickest(*pair) for pair in zip(planes, _delta_helps(items).tolist(), strict=True)]
        self._age += 1
        return self._methods


def _plain_methods(items: Bytes, planes: Bytes) -> list[_Method]:
    return [_Method(delta) for delta in _delta_helps(items).tolist()]


def _quickest(plane: Bytes, delta: bool) -> _Method:
    """Most of the spool is thrown away, so a search that saves few bytes of a sample is not worth its time."""
    sample = plane[len(plane) // 2 :][:_SAMPLE_BYTES]
    quick = len(chunk(sample, delta=delta))
    for search, allowance in _ALLOWANCES:
        if quick > len(sample) // 20 and len(chunk(sample, delta=delta, search=search)) <= allowance * quick:
            return _Method(delta, search)
    return _Method(delta)


def encode(payloads: Payloads, raster: Raster | None, choose: _Chooser = _plain_methods) -> list[bytes]:
    data = as_array(payloads.data)
    if raster and 0 < raster.item_size <= MAX_ITEM_STRIDE and raster.size >= _MIN_ITEMS * raster.item_size:
        offset, stride, rows = raster.offset, raster.item_size, raster.size // raster.item_size
        end = offset + rows * stride
        items = data[offset:end].reshape(rows, stride)
        planes = to_planes(items)
        methods = zip(planes, choose(items, planes), strict=True)
        return [
            struct.pack("<BIII", _ITEM_PLANES, offset, rows, stride),
            chunk(np.concatenate((data[:offset], data[end:]))),
            *(chunk(plane, delta=delta, search=search) for plane, (delta, search) in methods),
        ]
    count, stride = len(payloads.sizes), payloads.sizes[0]
    if count >= _MIN_MESSAGES and 0 < stride <= _MAX_MESSAGE_STRIDE and payloads.sizes.count(stride) == count:
        return [struct.pack("<BI", _MESSAGE_PLANES, stride), chunk(data.reshape(-1, stride).T.ravel())]
    return encode_plain(payloads, "quick")


def encode_plain(payloads: Payloads, search: Search) -> list[bytes]:
    return [bytes([_PLAIN]), chunk(as_array(payloads.data), search=search)]


def _delta_helps(items: Bytes) -> NDArray[np.bool_]:
    """For each plane, whether differences are clearly more predictable than values, judged on a sample."""
    step = len(items) // _SAMPLES | 1
    values = items[1::step]
    return _collisions(values - items[:-1:step]) > 1.5 * _collisions(values)


def _collisions(sample: Bytes) -> NDArray[np.int64]:
    planes = sample.shape[1]
    counts = np.bincount((sample + 256 * np.arange(planes)).ravel(), minlength=256 * planes).reshape(planes, 256)
    pairs: NDArray[np.int64] = (counts * counts).sum(axis=1)
    return pairs


def decode(coded: Input, size: int) -> Buffer:
    return decode_layout(coded.byte(), coded, size)


def decode_layout(layout: int, coded: Input, size: int) -> Buffer:
    if layout == _PLAIN:
        return coded.chunk(size).data
    if layout == _MESSAGE_PLANES:
        (stride,) = coded.unpack("<I")
        if not 0 < stride <= _MAX_MESSAGE_STRIDE or size % stride:
            raise DamageError(f"a stride of {stride} does not fit {size} bytes")
        return coded.chunk(size).reshape(stride, size // stride).T.tobytes()
    if layout not in (_ITEM_PLANES, _PACKET_PLANES):
        raise DamageError(f"unknown layout {layout} of codec fast")
    offset, rows, stride = coded.unpack("<III")
    limit = MAX_ITEM_STRIDE if layout == _ITEM_PLANES else _MAX_MESSAGE_STRIDE
    if not 0 < stride <= limit:
        raise DamageError(f"a stride of {stride} is outside 1 to {limit}")
    data, items = read_surroundings(coded, size, offset, rows * stride)
    if layout == _PACKET_PLANES:
        packet_planes.decode(coded, items.reshape(rows, stride))
        return data.data
    planes = np.empty((stride, rows), np.uint8)
    for plane in planes:
        plane[:] = coded.chunk(rows)
    from_planes(planes, items.reshape(rows, stride))
    return data.data


def read_around(coded: Input, size: int, offset: int, length: int) -> tuple[bytes, bytes]:
    """What a message holds before and after the `length` bytes at `offset`."""
    if offset + length > size:
        raise DamageError(f"{length} bytes at {offset} do not fit a message of {size}")
    around = coded.chunk(size - length)
    return around[:offset].tobytes(), around[offset:].tobytes()


def read_surroundings(coded: Input, size: int, offset: int, length: int) -> tuple[Bytes, Bytes]:
    """A message with all but `length` bytes at `offset` filled in, and a view of those."""
    before, after = read_around(coded, size, offset, length)
    data = np.empty(size, np.uint8)
    data[:offset], data[offset + length :] = as_array(before), as_array(after)
    return data, data[offset : offset + length]
