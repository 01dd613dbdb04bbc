"""Cuts a window into parts that each fit an IP packet, with Reed-Solomon parity, so that none has to be sent twice."""

import math

import numpy as np

from smart_recorder.hyperframe.chunks import Bytes, as_array

PART_SIZE = 1240  # with the headers of DDS, UDP and IP, under 1,500 bytes
_STRIPE = 128  # the most data parts that share one set of parity parts


def _galois_tables() -> tuple[Bytes, Bytes]:
    """The products and inverses of GF(256), modulo x^8 + x^4 + x^3 + x^2 + 1."""
    powers = [1]
    for _ in range(254):
        powers.append(powers[-1] << 1 ^ (0x11D if powers[-1] & 0x80 else 0))
    logs = np.zeros(256, np.intp)
    logs[powers] = range(255)
    table = np.array(powers, np.uint8)
    products = table[np.add.outer(logs, logs) % 255]
    products[0] = products[:, 0] = 0
    return products, table[-logs % 255]


_PRODUCT, _INVERSE = _galois_tables()


def _parity_count(data_parts: int) -> int:
    """With 1% of packets lost, this many parity parts rebuild all but about one stripe in a thousand."""
    return math.ceil(0.01 * data_parts + 0.33 * math.sqrt(data_parts) + 0.1)


def _stripes(size: int) -> list[tuple[int, int]]:
    """The number of data parts and of parity parts in each stripe of a window of `size` bytes."""
    full, rest = divmod(-(-size // PART_SIZE), _STRIPE)
    return [(count, _parity_count(count)) for count in [_STRIPE] * full + [rest] * bool(rest)]


def part_count(size: int) -> int:
    return sum(map(sum, _stripes(size)))


def _weights(row: int, count: int) -> Bytes:
    """One row of a Cauchy matrix. Every square submatrix of it can be inverted, so any lost parts can be solved for."""
    weights: Bytes = _INVERSE[(_STRIPE + row) ^ np.arange(count)]
    return weights


def _combine(weights: Bytes, rows: Bytes) -> Bytes:
    products = _PRODUCT.ravel().take(rows + (weights.astype(np.intp) << 8)[:, None])
    combined: Bytes = np.bitwise_xor.reduce(products, axis=0)
    return combined


def split(data: bytes) -> list[bytes]:
    width = -(-len(data) // -(-len(data) // PART_SIZE))  # parts of equal size need the least padding
    rows = as_array(data + bytes(-len(data) % width)).reshape(-1, width)
    parts: list[Bytes] = []
    for number, (count, parity) in enumerate(_stripes(len(data))):
        stripe = rows[number * _STRIPE :][:count]
        parts += *stripe, *(_combine(_weights(row, count), stripe) for row in range(parity))
    return [part.tobytes() for part in parts]


class Assembly:
    """Collects the parts of one window."""

    def __init__(self, size: int) -> None:
        self.size, self.count = size, part_count(size)
        self._stripes = _stripes(size)
        self._width = -(-size // -(-size // PART_SIZE))
        self._parts: list[dict[int, bytes]] = [{} for _ in self._stripes]
        self._incomplete = set(range(len(self._stripes)))

    def add(self, part: int, data: bytes) -> bytes | None:
        """Returns the window's bytes if this part completes it, and None otherwise."""
        stripe, number = divmod(part, sum(self._stripes[0]))
        if part >= self.count or len(data) != self._width or stripe not in self._incomplete:
            return None
        self._parts[stripe][number] = data
        if len(self._parts[stripe]) == self._stripes[stripe][0]:
            self._incomplete.remove(stripe)
        return None if self._incomplete else b"".join(map(_rebuild, self._parts))[: self.size]


def _rebuild(parts: dict[int, bytes]) -> bytes:
    count = len(parts)
    if missing := [number for number in range(count) if number not in parts]:
        known = np.array([as_array(parts[n] if n in parts else bytes(len(parts[max(parts)]))) for n in range(count)])
        # One equation for each parity part: the weights of the missing parts, then what they must add up to.
        weights = {number: _weights(number - count, count) for number in parts if number >= count}
        rows = np.array(
            [np.concatenate((w[missing], as_array(parts[n]) ^ _combine(w, known))) for n, w in weights.items()]
        )
        for column in range(len(missing)):
            pivot = _PRODUCT[_INVERSE[rows[column, column]]][rows[column]]
            rows ^= _PRODUCT[rows[:, column, None], pivot]
            rows[column] = pivot
        parts = parts | {number: row[len(missing) :].tobytes() for number, row in zip(missing, rows, strict=True)}
    return b"".join(parts[number] for number in range(count))
