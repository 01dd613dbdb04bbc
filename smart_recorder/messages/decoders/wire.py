"""Generates the function that reads one ROS type from CDR or ROS 1 bytes.

The generated code holds only numbers and names of our own, and no text from a definition.
"""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from smart_recorder.messages.decoders.base import Field, Node
from smart_recorder.messages.decoders.msg import NUMBERS

# What the length before a wide string counts. Fast DDS and Cyclone give each UTF-16 unit four bytes. DDS-XTypes, which
# newer Cyclone follows, counts the bytes of UTF-16. Fast CDR 2 on its own counts units of two bytes.
# Of two that fit, the earlier is taken: read as units, the zeros that pad a shorter string only end it.
WIDE_FORMS = "words", "units", "bytes"
_MAX_EMPTY_ITEMS = 1024  # in ROS 1 these take no bytes, so the size of a message does not bound their number

# Takes the data, a position, and a list of one number. A strict reader keeps in that number by how many bytes Fast DDS
# overestimates the size so far: it aligns the items of an empty sequence, and counts a terminator for a wide string.
Read = Callable[[bytes, int, list[int]], tuple[Any, int]]


class Form(NamedTuple):
    is_cdr: bool
    order: str
    wide: str
    is_strict: bool


def compile_reader(types: dict[str, dict[str, Field]], classes: dict[str, type], form: Form) -> Read:
    """For the last of `types`, each of which stands after those that it uses."""
    generator = _Generator(form)
    for name, fields in types.items():
        read = generator.add(name, list(fields.values()), classes[name])
    return read


def _string(form: Form, bound: int) -> Read:
    length_at = struct.Struct(form.order + "I").unpack_from
    is_cdr, is_strict = form.is_cdr, form.is_strict

    def read(data: bytes, position: int, _: list[int]) -> tuple[str, int]:
        start = position + 4 + (-position & 3 if is_cdr else 0)
        (length,) = length_at(data, start - 4)
        end = start + length
        if end > len(data):
            raise IndexError
        if is_cdr and (data[end - 1] if length else is_strict):
            raise ValueError("a string has no terminator")
        if is_strict and 0 < bound < length - is_cdr:
            raise ValueError("a string is longer than its bound")
        return data[start : end - is_cdr].decode(errors="replace") if length else "", end

    return read


def _wide_string(form: Form, bound: int, data: bytes, position: int, excess: list[int]) -> tuple[str, int]:
    start = position + 4 + (-position & 3 if form.is_cdr else 0)
    (length,) = struct.unpack_from(form.order + "I", data, start - 4)
    end = start + length * {"words": 4, "bytes": 1, "units": 2}[form.wide]
    if end > len(data):
        raise IndexError
    units, ending = data[start:end], "le" if form.order == "<" else "be"
    if form.wide == "words":
        units = units.decode(f"utf-32-{ending}", "surrogatepass").encode(f"utf-16-{ending}", "surrogatepass")
        excess[0] += 4
    text = units.decode(f"utf-16-{ending}").removesuffix("\0")
    if form.is_strict and ("\0" in text or 0 < bound < len(text)):
        raise ValueError("a wide string is malformed")
    return text, end


def _format(field: Field) -> str:
    """Empty for all but a single number."""
    return NUMBERS.get(field[1][0], "") if field[0] == Node.BASE else ""


class _Generator:
    """In its code, `d` is the data, `p` the position, `x` the excess, `n` a count and `v0`, `v1` ... the values."""

    def __init__(self, form: Form) -> None:
        self._form = form
        self._globals: dict[str, Any] = {"frombuffer": np.frombuffer}
        self._readers: dict[str, str] = {}
        self._empty: set[str] = set()
        self._count = self._refer(struct.Struct(form.order + "I").unpack_from)

    def add(self, name: str, fields: list[Field], made: type) -> Read:
        lines: list[str] = []
        for size, group in groupby(enumerate(fields), lambda entry: struct.calcsize("<" + _format(entry[1]))):
            members = {f"v{number}": field for number, field in group}
            if size:
                lines += self._numbers(members, size)
            else:
                lines += (line for value, field in members.items() for line in self._other(value, field))
        lines.append(f"return {self._refer(made)}({', '.join(f'v{number}' for number in range(len(fields)))}), p")
        function = self._readers[name] = f"read{len(self._readers)}"
        exec("\n ".join((f"def {function}(d, p, x):", *lines)), self._globals)
        if all(map(self._is_empty, fields)):
            self._empty.add(name)
        read: Read = self._globals[function]
        return read

    def _is_empty(self, field: Field) -> bool:
        kind, detail = field
        if kind == Node.ARRAY:
            return not detail[1] or self._is_empty(detail[0])
        return kind == Node.NAME and detail in self._empty

    def _refer(self, value: object) -> str:
        self._globals[name := f"g{len(self._globals)}"] = value
        return name

    def _align(self, size: int, condition: str = "") -> Iterator[str]:
        """CDR aligns from the end of its four-byte header."""
        if self._form.is_cdr and size > 1:
            padding = f"(4 - p & {size - 1})" + (f" * ({condition})" if condition else "")
            if self._form.is_strict and size == 8:
                yield f"x[0] += (4 - p - x[0] & 7) - {padding}"
            yield f"p += {padding}"

    def _numbers(self, members: dict[str, Field], size: int) -> Iterator[str]:
        """Neighbours of one size are read at once."""
        formats = "".join(map(_format, members.values()))
        yield from self._align(size)
        yield f"{', '.join(members)}, = {self._refer(struct.Struct(self._form.order + formats).unpack_from)}(d, p)"
        if self._form.is_strict and self._form.is_cdr:
            yield from (f"if d[p + {at}] > 1: raise ValueError" for at, code in enumerate(formats) if code == "?")
        yield f"p += {size * len(formats)}"

    def _reader(self, field: Field) -> str:
        kind, detail = field
        if kind == Node.NAME:
            return self._readers[detail]
        is_wide, bound = detail[0] == "wstring", detail[1]
        return self._refer(partial(_wide_string, self._form, bound) if is_wide else _string(self._form, bound))

    def _other(self, value: str, field: Field) -> Iterator[str]:
        if field[0] in (Node.BASE, Node.NAME):
            yield f"{value}, p = {self._reader(field)}(d, p, x)"
            return
        item, length = field[1]
        if field[0] == Node.ARRAY:
            yield f"n = {length}"
        else:
            yield from self._align(4)
            yield f"n, = {self._count}(d, p); p += 4"
            if self._form.is_strict and length:
                yield f"if n > {length}: raise ValueError"
        if code := _format(item):
            yield from self._number_array(value, np.dtype("B" if item[1][0] == "byte" else code))
        elif self._is_empty(item):
            yield f"if n > {_MAX_EMPTY_ITEMS}: raise ValueError('an array has too many empty items')"
            yield f"{value} = [{self._reader(item)}(d, p, x)[0]] * n"
        else:
            yield "if n > len(d) - p: raise IndexError"
            yield f"{value} = [None] * n"
            yield f"for i in range(n): {value}[i], p = {self._reader(item)}(d, p, x)"

    def _number_array(self, value: str, native: Any) -> Iterator[str]:
        stored = native.newbyteorder(self._form.order)
        yield from self._align(native.itemsize, "n > 0")
        yield f"if n * {native.itemsize} > len(d) - p: raise IndexError"
        yield f"{value} = frombuffer(d, {self._refer(native)}, n, p){'' if stored.isnative else '.byteswap()'}"
        if self._form.is_strict and self._form.is_cdr and native.kind == "b":
            yield f"if n and {value}.view('B').max() > 1: raise ValueError"
        yield f"p += n * {native.itemsize}"
