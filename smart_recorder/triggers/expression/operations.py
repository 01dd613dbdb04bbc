"""The operators and functions. Numbers are floats, or 64-bit integers for bits, so that no result can grow large."""

import ast
import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
BITWISE: dict[type, Callable[..., Any]] = {
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def floats(value: Any) -> Any:
    return np.asarray(value, np.float64)


def bits(value: Any) -> Any:
    return np.int64((value + 2**63) % 2**64 - 2**63) if isinstance(value, int) else np.asarray(value).astype(np.int64)


def _extreme(pick: np.ufunc) -> Callable[..., Any]:
    """NaN is left out, and an empty array gives NaN, with which no order holds."""

    def extreme(*values: Any) -> Any:
        if len(values) > 1:
            return reduce(pick, map(floats, values))
        return pick.reduce(floats(values[0]), initial=math.nan)

    return extreme


# Each with whether it reduces one array to a number; the others work item by item.
FUNCTIONS: dict[str, tuple[Callable[..., Any], bool]] = {
    "abs": (lambda value: np.abs(floats(value)), False),
    "sqrt": (lambda value: np.sqrt(floats(value)), False),
    "isnan": (lambda value: np.isnan(floats(value)), False),
    "isfinite": (lambda value: np.isfinite(floats(value)), False),
    "min": (_extreme(np.fmin), True),
    "max": (_extreme(np.fmax), True),
    "sum": (lambda values: floats(values).sum(), True),
    "any": (lambda values: floats(values).any(), True),
    "all": (lambda values: floats(values).all(), True),
    "len": (len, True),
}
