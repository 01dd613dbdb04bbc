"""The polygons of `inside`."""

import ast
import math
from collections.abc import Sequence

from smart_recorder.core.errors import InputError

Point = tuple[float, float]


def written(node: ast.expr) -> list[Point]:
    """The corners of a polygon that stands in an expression."""
    try:
        corners = [(float(x), float(y)) for x, y in ast.literal_eval(node)]
    except (ValueError, TypeError, OverflowError):
        corners = []
    if len(corners) < 3 or not all(math.isfinite(x + y) for x, y in corners):
        raise InputError("a polygon is a list of three or more pairs of numbers, such as [(0, 0), (4, 0), (4, 3)]")
    return corners


def contains(corners: Sequence[Point], x: float, y: float) -> bool:
    """By the even-odd rule. The edges belong to the polygon."""
    is_inside = False
    for index, (x1, y1) in enumerate(corners):
        x0, y0 = corners[index - 1]
        side = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)
        if side == 0 and min(x0, x1) <= x <= max(x0, x1) and min(y0, y1) <= y <= max(y0, y1):
            return True
        if (y0 > y) != (y1 > y) and (side > 0) == (y1 > y0):
            is_inside = not is_inside
    return is_inside
