"""Decodes many CDR messages at once, one field at a time.

A string or a sequence shifts all that follows it, so each message has a position of its own, and numpy moves them
together. Whatever is unusual is refused here, and left to the decoder of single messages.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from smart_recorder.tables.shapes import NUMBERS, List, Shape, Struct, Value

Integers = NDArray[np.int64]
# Takes the bytes after a message's header and a position in them, and gives the position after one value.
Skip = Callable[[memoryview, int], int]

_HEADER = 4


def is_supported(shape: Shape) -> bool:
    if isinstance(shape, Value):
        return shape.kind == "string" or shape.kind in NUMBERS
    if isinstance(shape, List):
        return shape.length != 0 and is_supported(shape.item)
    return all(map(is_supported, shape.fields.values()))


def decode_columns(shape: Struct, payloads: Sequence[bytes]) -> Any:
    """A struct array. Raises ValueError unless all are plain, valid messages of one byte order.

    Spare bytes after a message are ignored, as `decode` ignores them.
    """
    data = b"".join(payloads)
    sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
    starts = np.cumsum(sizes) - sizes
    cursor = _Cursor(data, "<" if data[1:2] == b"\1" else ">", starts + _HEADER, sizes - _HEADER, np.zeros_like(sizes))
    try:
        cursor.check()
        if (_gather(data, np.dtype(">u2"), starts) != (cursor.order == "<")).any():
            raise ValueError("the encapsulations differ, or are not plain CDR")
        array = cursor.read(shape)
        cursor.check()
    except (IndexError, OverflowError, struct.error) as error:
        raise ValueError("a message is too short") from error
    return array


def _gather(data: bytes, dtype: Any, places: Integers) -> NDArray[Any]:
    at_every_byte: NDArray[Any] = np.ndarray(max(0, len(data) - dtype.itemsize + 1), dtype, data, strides=(1,))
    return at_every_byte[places]


def _numbers(values: NDArray[Any], kind: str) -> Any:
    return pa.array(values.view(np.uint8) != 0 if kind == "bool" else values.astype(kind, copy=False))


def _offsets(counts: Integers) -> Integers:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts)])


class _Cursor:
    """Reads one value from each of many places. `position` and `limit` count from `origin`, as alignment does."""

    def __init__(self, data: bytes, order: str, origin: Integers, limit: Integers, position: Integers) -> None:
        self.data, self.order = data, order
        self.origin, self.limit, self.position = origin, limit, position

    def check(self) -> None:
        if (self.position > self.limit).any():
            raise ValueError("a message is too short")

    def read(self, shape: Shape) -> Any:
        if not len(self.position):
            return pa.array([], shape.arrow)
        if isinstance(shape, Struct):
            return pa.StructArray.from_arrays(list(map(self.read, shape.fields.values())), list(shape.fields))
        if isinstance(shape, List):
            return self._list(shape)
        if shape.kind == "string":
            return self._string()
        return _numbers(self._number(shape.kind), shape.kind)

    def _dtype(self, kind: str) -> Any:
        return np.dtype(self.order + np.dtype(kind).str[1:])

    def _number(self, kind: str) -> NDArray[Any]:
        dtype = self._dtype(kind)
        start = (self.position + (dtype.itemsize - 1)) & -dtype.itemsize
        self.position = start + dtype.itemsize
        return _gather(self.data, dtype, self.origin + start)

    def _bytes(self, sizes: Integers) -> Any:
        """Arrow copies them, as every second item of an array that also holds the gaps between them."""
        start, self.position = self.position, self.position + sizes
        self.check()
        bounds = np.stack([self.origin + start, self.origin + self.position], axis=1)
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self.data)]
        with_gaps = pa.Array.from_buffers(pa.large_binary(), bounds.size - 1, buffers)
        return with_gaps.take(np.arange(0, bounds.size, 2)).cast(pa.binary())

    def _string(self) -> Any:
        sizes = self._number("uint32").astype(np.int64) - 1
        if (sizes < 0).any():
            raise ValueError("a string has no terminator")
        text = self._bytes(sizes)
        if self._number("uint8").any():
            raise ValueError("a string has no terminator")
        return text.cast(pa.string())  # which checks the UTF-8

    def _list(self, shape: List) -> Any:
        item = shape.item
        if shape.length is None:
            counts = self._number("uint32").astype(np.int64)
        else:
            counts = np.full(len(self.position), shape.length, np.int64)
        if (counts > self.limit - self.position).any():
            raise ValueError("a list has more items than its message has bytes")
        offsets = _offsets(counts)
        if isinstance(item, Value) and item.kind != "string":
            dtype = self._dtype(item.kind)
            self.position = self.position + (-self.position % dtype.itemsize) * (counts > 0)
            raw = self._bytes(counts * dtype.itemsize)
            if shape.arrow == pa.binary():
                return raw
            values = _numbers(np.frombuffer(raw.buffers()[2] or b"", dtype, int(offsets[-1])), item.kind)
        else:
            starts = self._step_evenly(item, counts) if _is_fixed(item) else self._walk(item, counts)
            self.check()
            values = _Cursor(self.data, self.order, self.origin.repeat(counts), self.limit.repeat(counts), starts).read(
                item
            )
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)

    def _step_evenly(self, item: Shape, counts: Integers) -> Integers:
        """Where each item starts. Only the first can have other padding than the rest."""
        sizes = np.array(_fixed_sizes(item), np.int64)
        first = self.position
        second = first + sizes[first & 7]
        stride = sizes[second & 7]
        self.position = np.where(counts > 0, second + (counts - 1) * stride, first)
        self.check()
        index = np.arange(counts.sum()) - _offsets(counts)[:-1].repeat(counts)
        return np.where(index > 0, second.repeat(counts) + (index - 1) * stride.repeat(counts), first.repeat(counts))

    def _walk(self, item: Shape, counts: Integers) -> Integers:
        """Where each item starts, if that takes the lengths in all the items before it."""
        skip, data = _skipper(item, struct.Struct(f"{self.order}I").unpack_from), memoryview(self.data)
        starts, ends = [], []
        for origin, limit, position, count in np.stack([self.origin, self.limit, self.position, counts], 1).tolist():
            body = data[origin : origin + limit]
            for _ in range(count):
                starts.append(position)
                position = skip(body, position)
            ends.append(position)
        self.position = np.array(ends, np.int64)
        return np.array(starts, np.int64)


def _is_fixed(shape: Shape) -> bool:
    if isinstance(shape, Value):
        return shape.kind != "string"
    if isinstance(shape, List):
        return shape.length is not None and _is_fixed(shape.item)
    return all(map(_is_fixed, shape.fields.values()))


def _fixed_sizes(*shapes: Shape) -> list[int]:
    """The bytes that these take in a row, with their padding, for each starting position modulo 8."""
    ends = list(range(8))
    for shape in shapes:
        if isinstance(shape, Value):
            size = np.dtype(shape.kind).itemsize
            ends = [end + -end % size + size for end in ends]
        elif isinstance(shape, List):
            sizes = _fixed_sizes(shape.item)
            ends = [_after_items(end, shape.length or 0, sizes) for end in ends]
        else:
            sizes = _fixed_sizes(*shape.fields.values())
            ends = [end + sizes[end & 7] for end in ends]
    return [end - start for start, end in enumerate(ends)]


def _after_items(position: int, count: int, sizes: list[int]) -> int:
    if not count:
        return position
    position += sizes[position & 7]
    return position + (count - 1) * sizes[position & 7]


def _members(shape: Shape) -> list[Value | List]:
    return [m for field in shape.fields.values() for m in _members(field)] if isinstance(shape, Struct) else [shape]


def _skipper(shape: Shape, unpack: Callable[[memoryview, int], tuple[int, ...]]) -> Skip:
    # For each string or list of varying size: the sizes of what lies before it, and how to skip a list.
    steps: list[tuple[list[int], Skip | None]] = []
    fixed: list[Shape] = []
    for member in _members(shape):
        if _is_fixed(member):
            fixed.append(member)
        else:
            steps.append((_fixed_sizes(*fixed), _list_skipper(member, unpack) if isinstance(member, List) else None))
            fixed = []
    rest = _fixed_sizes(*fixed)

    def skip(body: memoryview, position: int) -> int:
        for before, skip_list in steps:
            position += before[position & 7]
            if skip_list:
                position = skip_list(body, position)
            else:
                position = (position + 3) & -4
                position += 4 + unpack(body, position)[0]
        return position + rest[position & 7]

    return skip


def _list_skipper(shape: List, unpack: Callable[[memoryview, int], tuple[int, ...]]) -> Skip:
    sizes = _fixed_sizes(shape.item) if _is_fixed(shape.item) else None
    skip_item, length = _skipper(shape.item, unpack), shape.length

    def skip(body: memoryview, position: int) -> int:
        if (count := length) is None:
            position = (position + 7) & -4
            (count,) = unpack(body, position - 4)
        if sizes:
            return _after_items(position, count, sizes)
        for _ in range(count):  # each item holds a length, so a wrong count soon runs off the message
            position = skip_item(body, position)
        return position

    return skip
