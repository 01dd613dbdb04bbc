"""A plan divides a row of bytes into integer fields, and says how each is predicted."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import DamageError
from smart_recorder.hyperframe.chunks import Input, chunk

FIELD = np.dtype([("mode", "u1"), ("group", "u1"), ("distance", "<u2")])  # as in native/_fields.cpp
Plan = NDArray[Any]

# A mode's two lowest bits are the logarithm of the field's size.
BIG_ENDIAN, ORDER, SKIPS_ZEROS = 4, 8, 32
MAX_STRIDE = 65535


def sizes_of(plan: Plan) -> NDArray[np.int64]:
    return np.asarray(1 << (plan["mode"] & 3).astype(np.int64))


def members_of_groups(plan: Plan) -> list[NDArray[np.intp]]:
    return [np.flatnonzero(plan["group"] == group) for group in np.unique(plan["group"])]


def pack_plan(plan: Plan) -> bytes:
    planes = plan.view(np.uint8).reshape(-1, FIELD.itemsize).T.copy()
    return struct.pack("<H", len(plan)) + b"".join(chunk(plane, search="thorough") for plane in planes)


def read_plan(coded: Input, stride: int) -> Plan:
    (count,) = coded.unpack("<H")
    plan: Plan = np.stack([coded.chunk(count) for _ in range(FIELD.itemsize)], axis=1).ravel().view(FIELD)
    sizes, modes, distances = sizes_of(plan), plan["mode"], plan["distance"]
    is_out_of_reach = (distances > 0) & ((distances < sizes) | (distances > np.cumsum(sizes) - sizes))
    if sizes.sum() != stride or (is_out_of_reach | (modes >= 2 * SKIPS_ZEROS) | (modes // ORDER % 4 == 3)).any():
        raise DamageError(f"{count} fields are not valid for rows of {stride} bytes")
    return plan
