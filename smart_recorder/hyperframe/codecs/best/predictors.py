"""Guesses at a series from the ones before it. Only the error is stored, so a bad guess costs size and nothing else.

The decoder repeats these to the bit, so they use integers and IEEE + - * / alone, in a fixed order.
"""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Input, chunk
from smart_recorder.hyperframe.codecs.best import kernels
from smart_recorder.hyperframe.codecs.best.integers import Unsigned, signed
from smart_recorder.hyperframe.codecs.best.table import POSITION, Floats, Table
from smart_recorder.hyperframe.codecs.best.trace import AXES, MOVES, Rows, TraceModel, find_points
from smart_recorder.hyperframe.codecs.best.trigonometry import circle, cosine_and_sine

MAX_BEAMS = 1024
MAX_NUMBER = 1e100
MAX_STEPS_A_TURN = 1 << 19


@dataclass(frozen=True, eq=False)
class Predictor:
    """`fill` is the guess at an invalid point. A subclass says what its `inputs`, `option` and `numbers` mean."""

    kind: ClassVar[int] = 0
    arity: ClassVar[int] = 0

    inputs: tuple[int, ...] = ()
    option: int = 0
    numbers: Floats = field(default_factory=lambda: np.zeros(0))
    fill: int = 0

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned | None:
        return None

    def has_valid_numbers(self) -> bool:
        return True

    @cached_property
    def stored(self) -> bytes:
        if not self.kind:
            return b"\0"
        numbers = self._stored_numbers().astype("<f8")
        head = struct.pack("<BIQH", self.kind, self.option, self.fill, len(numbers))
        return head + bytes(self.inputs) + chunk(numbers.view(np.uint8).reshape(-1, 8).T.ravel())

    def _stored_numbers(self) -> Floats:
        return self.numbers

    def _filled(self, table: Table, guess: Unsigned) -> Unsigned:
        return guess if self.option & KEEP_INVALID else table.fill_invalid(guess, self.fill)

    def _rounded(self, table: Table, values: Any, dtype: "np.dtype[Any]") -> Unsigned:
        if dtype.itemsize < 4:
            raise DamageError("a series is too narrow for the floats that are predicted for it")
        if kernels.compiled and dtype.itemsize == 4:
            bits: Unsigned = np.empty(table.count, dtype)
            invalid = table.invalid if table.has_invalid() and not self.option & KEEP_INVALID else b""
            kernels.compiled.round_floats(values, invalid, self.fill, bits)
            return bits
        guess = values.astype(f"<f{dtype.itemsize}")
        guess[guess != guess] = 0  # machines differ in the NaN that they produce
        return self._filled(table, guess.view(dtype))


KEEP_INVALID = 1 << 31  # as an option: predict invalid points like any other


class Linear(Predictor):
    """An integer: input * numbers[0] + numbers[1 + beam], rounded."""

    kind, arity = 1, 1

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        slope, bases = self.numbers[0], self.numbers[1:]
        source = signed(table.series[self.inputs[0]])
        if slope == 1 and not bases.any() and source.itemsize == dtype.itemsize < 8:
            guess = source.view(dtype).copy()
        else:
            values = self._line(table)
            guess = np.rint(np.clip(values, -(2.0**62), 2.0**62, out=values), out=values).astype(np.int64).astype(dtype)
        return self._filled(table, guess)

    def has_valid_numbers(self) -> bool:
        return 2 <= len(self.numbers) <= 1 + MAX_BEAMS

    def _line(self, table: Table) -> Floats:
        source = signed(table.series[self.inputs[0]])
        if kernels.compiled and source.itemsize == 4:
            values, beams = np.empty(table.count), table.beam_numbers(2) if len(self.numbers) > 2 else b""
            kernels.compiled.line(self.numbers, beams, np.ascontiguousarray(source), values)
            return values
        line: Floats = source.astype(np.float64) * self.numbers[0] + table.per_beam(self.numbers[1:])
        return line


class Lattice(Linear):
    """A float: input * numbers[0] + numbers[1 + beam]."""

    kind = 2

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        return self._rounded(table, self._line(table), dtype)


class Beam(Predictor):
    """A coordinate of Rz(k turns / steps) * (origin[beam] + q * direction[beam]), from the inputs q and k.

    The option is the axis + 4 * steps. The numbers are six rows by beam: origin, then direction. Only the first
    axis stores them.
    """

    kind, arity = 3, 2

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        axis, steps = self.option & 3, self.option >> 2
        return self._rounded(
            table, table.once(("beam", self.inputs, steps), lambda: self._points(table, steps))[axis], dtype
        )

    def has_valid_numbers(self) -> bool:
        return len(self.numbers) % 6 == 0 and self.option & 3 < 3 and 0 < self.option >> 2 <= MAX_STEPS_A_TURN

    def _stored_numbers(self) -> Floats:
        return self.numbers[:0] if self.option & 3 else self.numbers

    def _points(self, table: Table, steps: int) -> tuple[Floats, Floats, Floats]:
        if not len(self.numbers):
            raise DamageError("the first axis of a beam model has no numbers")
        rows = self.numbers.reshape(6, -1)
        counts, k = signed(table.series[self.inputs[0]]), signed(table.series[self.inputs[1]])
        k = np.ascontiguousarray(k, np.int32)
        if kernels.compiled and counts.itemsize == 4:
            points, beams = np.empty((3, table.count)), table.beam_numbers(rows.shape[1])
            kernels.compiled.place_points(rows, beams, *circle(steps), np.ascontiguousarray(counts), k, points)
            return points[0], points[1], points[2]
        q = counts.astype(np.float64)
        k = (k - k // np.int32(steps) * np.int32(steps)).astype(np.intp)
        x, y, z = (q * table.per_beam(rows[3 + axis]) + table.per_beam(rows[axis]) for axis in range(3))
        cosine, sine = (values.take(k) for values in circle(steps))
        return x * cosine - y * sine, x * sine + y * cosine, z


class Spherical(Predictor):
    """A coordinate from the float inputs distance, azimuth and elevation; numbers[0] is its sign.

    Bits 0 and 1 of the option pick the cosine of the azimuth, its sine, or the height. Bit 2 rounds each factor and
    product to 32 bits, as a driver that computes in floats does.
    """

    kind, arity = 4, 3

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        precision = np.float32 if self.option & 4 else np.float64

        def trigonometry(number: int) -> list[Any]:
            def compute() -> list[Any]:
                return [part.astype(precision, copy=False) for part in cosine_and_sine(table.floats(number))]

            return table.once(("angle", number, precision), compute)

        part = self.option & 3
        value = table.floats(self.inputs[0], precision) * trigonometry(self.inputs[2])[part == 2]
        if part < 2:
            value *= trigonometry(self.inputs[1])[part]
        return self._rounded(table, -value if self.numbers[0] < 0 else value, dtype)

    def has_valid_numbers(self) -> bool:
        return len(self.numbers) == 1 and self.option & 3 < 3


class Pinhole(Predictor):
    """A depth camera's coordinate: the float input * (pixel - numbers[0]) * numbers[1].

    The pixel is the column, or with bit 0 of the option the row. Bit 2 rounds as for Spherical.
    """

    kind, arity = 5, 1

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        precision = np.float32 if self.option & 4 else np.float64
        position, width = table.series[POSITION], np.uint32(max(1, table.width))
        row = position // width
        pixel = signed(row if self.option & 1 else position - row * width).astype(precision)
        centre, scale = self.numbers.astype(precision)
        return self._rounded(table, (pixel - centre) * table.floats(self.inputs[0], precision) * scale, dtype)

    def has_valid_numbers(self) -> bool:
        return len(self.numbers) == 2


class Trace(Predictor):
    """A coordinate on a grid, from the five moves that lead from each point of the table's path to the next.

    The option is the axis, and perhaps IN_PIECES. The numbers are a TraceModel, and only the first axis stores them.
    """

    kind, arity = 6, MOVES
    IN_PIECES = 4

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        inputs, points = table.once(TRACED, lambda: (self.inputs, self._points(table)))
        if inputs != self.inputs or dtype.itemsize != 4:
            raise DamageError("a message has more than one trace, or a coordinate of one does not have 4 bytes")
        guess: Unsigned = points[self.option & 3].view(dtype)
        return guess

    def has_valid_numbers(self) -> bool:
        return self.option & ~self.IN_PIECES < AXES and len(self.numbers) in (0, len(TraceModel._fields))

    def _stored_numbers(self) -> Floats:
        return self.numbers[:0] if self.option & 3 else self.numbers

    def _points(self, table: Table) -> Rows:
        sources, path = [table.series[number] for number in self.inputs], table.path()
        if not len(self.numbers) or any(source.itemsize != 4 for source in sources):
            raise DamageError("the first axis of a trace has no numbers, or a move does not have 4 bytes")
        count = path.stop if isinstance(path, slice) else len(path)
        moves = np.array([signed(source)[:count] for source in sources])
        found = find_points(TraceModel(*self.numbers), moves, in_pieces=bool(self.option & self.IN_PIECES))
        if isinstance(path, slice) and count == table.count:
            return found
        points = np.zeros((AXES, table.count), np.int32)
        for row, values in zip(points, found, strict=True):
            row[path] = values
        return points


TRACED = "traced"  # the key under which a table remembers its trace's inputs and points


class Product(Predictor):
    """A float: the float input * the integer input * numbers[0]. Bit 2 of the option rounds as for Spherical."""

    kind, arity = 7, 2

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        precision = np.float32 if self.option & 4 else np.float64
        factor: Any = signed(table.series[self.inputs[1]]).astype(np.float64).astype(precision, copy=False)
        value = table.floats(self.inputs[0], precision) * factor * self.numbers.astype(precision)[0]
        return self._rounded(table, value, dtype)

    def has_valid_numbers(self) -> bool:
        return len(self.numbers) == 1


class Moved(Predictor):
    """A float: x * numbers[0] + y * numbers[1] + z * numbers[2] + numbers[3], from the inputs x, y and z.

    Bits 0 and 1 of the option are one of the WAYS in which programs round that. INTEGERS is for integer inputs.
    """

    kind, arity = 8, 3
    WAYS = DOUBLE, SINGLE, FUSED, BACKWARDS = range(4)
    INTEGERS = 4

    def source(self, table: Table, number: int) -> Any:
        return signed(table.series[number]) if self.option & self.INTEGERS else table.stored_floats(number)

    def predict(self, table: Table, dtype: "np.dtype[Any]") -> Unsigned:
        way, offset = self.option & 3, self.numbers[3]
        kept = np.float64 if way == self.DOUBLE else np.float32
        terms = [
            np.multiply(self.source(table, number), factor, dtype=np.float64)
            for number, factor in zip(self.inputs, self.numbers[:3], strict=True)
        ]
        if way in (self.SINGLE, self.BACKWARDS):
            terms = [term.astype(np.float32) for term in terms]
        first, *others = [terms[2], offset, terms[1], terms[0]] if way == self.BACKWARDS else [*terms, offset]
        total = first.astype(kept, copy=False)
        for term in others:
            np.add(total, term, out=total, dtype=np.float64, casting="same_kind")
        return self._rounded(table, total, dtype)

    def has_valid_numbers(self) -> bool:
        return len(self.numbers) == 4


_KINDS = {kind.kind: kind for kind in (Linear, Lattice, Beam, Spherical, Pinhole, Trace, Product, Moved)}


def read_predictor(coded: Input, known_series: int) -> Predictor:
    if not (kind := coded.byte()):
        return Predictor()
    if kind not in _KINDS:
        raise DamageError(f"unknown predictor {kind}")
    option, fill, count = coded.unpack("<IQH")
    inputs = tuple(coded.take(_KINDS[kind].arity))
    numbers = coded.chunk(8 * count).reshape(8, count).T.copy().view("<f8").ravel()
    predictor = _KINDS[kind](inputs, option, numbers, fill)
    if max(inputs) >= known_series or not predictor.has_valid_numbers() or not (np.abs(numbers) < MAX_NUMBER).all():
        raise DamageError(f"the inputs or numbers of predictor {kind} are not valid")
    return predictor
