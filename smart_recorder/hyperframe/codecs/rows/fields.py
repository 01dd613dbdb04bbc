"""Codes rows by a plan. A residual becomes a symbol, which zstd codes, and extra bits, which are noise."""

import struct

import numpy as np

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Bytes, Input, as_array, chunk
from smart_recorder.hyperframe.codecs.rows import plain_decoder
from smart_recorder.hyperframe.codecs.rows.plan import Plan, members_of_groups, pack_plan, read_plan

try:
    from smart_recorder import _fields
except ImportError:  # installed without a compiler
    _fields = None

kernel = _fields
_PADDING = 16


def split_residuals(table: Bytes, plan: Plan) -> tuple[Bytes, Bytes]:
    """The symbols of each field, and all the extra bits."""
    symbols, extra = np.empty((len(plan), len(table)), np.uint8), np.empty(table.size + _PADDING, np.uint8)
    return symbols, extra[: kernel.encode(table, table.copy(), plan, symbols, extra)]


def encode(table: Bytes, plan: Plan) -> list[bytes]:
    symbols, extra = split_residuals(table, plan)
    groups = (chunk(symbols[members].ravel(), search="minimal") for members in members_of_groups(plan))
    return [pack_plan(plan), *groups, struct.pack("<I", len(extra)), chunk(extra, search="minimal")]


def decode(coded: Input, rows: int, stride: int) -> Bytes:
    plan = read_plan(coded, stride)
    symbols = np.empty((len(plan), rows), np.uint8)
    for members in members_of_groups(plan):
        symbols[members] = coded.chunk(len(members) * rows).reshape(-1, rows)
    (size,) = coded.unpack("<I")
    if size > rows * stride:
        raise DamageError(f"{size} bytes of extra bits are more than the {rows * stride} that they stand for")
    extra = np.concatenate((coded.chunk(size), as_array(bytes(_PADDING))))
    table = np.empty((rows, stride), np.uint8)
    needed = (kernel or plain_decoder).decode(table, np.empty_like(table), plan, symbols, extra)
    if needed != size:
        raise DamageError(f"the symbols need {needed} bytes of extra bits, but there are {size}")
    return table
