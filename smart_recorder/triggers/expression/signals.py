"""The numbers that an expression compares, and their thresholds."""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from smart_recorder.core.errors import InputError
from smart_recorder.triggers.expression.compiler import Compiler
from smart_recorder.triggers.expression.syntax import names_in
from smart_recorder.triggers.expression.values import AbsentError, Scope


class Compared(NamedTuple):
    """`measure` gives NaN for a number that is absent. `names` are those that it uses."""

    label: str
    measure: Callable[[Scope], float]
    threshold: float | None
    names: set[str]


def compared_numbers(tree: ast.expr, new_compiler: Callable[[], Compiler], names: Collection[str]) -> list[Compared]:
    """In the order in which they stand in the expression. Comparisons of text give none."""
    found = {}
    for measured, limit, extreme in _comparisons(tree, [], names, needs_all=False):
        with suppress(InputError):
            number = _compared(measured, limit, extreme, new_compiler())
            found[number.label, number.threshold] = number
    return list(found.values())


def _comparisons(
    node: ast.expr, loops: list[ast.comprehension], names: Collection[str], *, needs_all: bool
) -> Iterator[tuple[ast.expr, ast.expr | None, str]]:
    """Each measured value, the constant that it is compared with, and which extreme of an array decides."""
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            yield from _comparisons(value, loops, names, needs_all=needs_all)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield from _comparisons(node.operand, loops, names, needs_all=needs_all)
    elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("any", "all"):
        yield from _comparisons(node.args[0], loops, names, needs_all=ast.unparse(node.func) == "all")
    elif isinstance(node, ast.GeneratorExp | ast.ListComp):
        yield from _comparisons(node.elt, loops + node.generators, names, needs_all=needs_all)
    elif isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
        for left, operator, right in zip(operands, node.ops, operands[1:], strict=False):
            sides = (left, right, ast.Lt | ast.LtE), (right, left, ast.Gt | ast.GtE)
            for side, other, is_below in sides:
                if _varies(side, loops, names):
                    has_limit = not _varies(other, loops, names) and not isinstance(operator, ast.In | ast.NotIn)
                    extreme = "min" if isinstance(operator, is_below) != needs_all else "max"
                    yield _looped(side, loops), other if has_limit else None, extreme
    elif _varies(node, loops, names):
        yield _looped(node, loops), None, "min" if needs_all else "max"


def _varies(node: ast.expr, loops: list[ast.comprehension], names: Collection[str]) -> bool:
    if isinstance(node, ast.Attribute) and node.attr.isupper():  # a constant, such as msg.ERROR
        return False
    return not names_in(node).isdisjoint([*names, *(ast.unparse(loop.target) for loop in loops)])


def _looped(node: ast.expr, loops: list[ast.comprehension]) -> ast.expr:
    return ast.ListComp(node, loops) if loops else node


def _compared(measured: ast.expr, limit: ast.expr | None, extreme: str, compiler: Compiler) -> Compared:
    number, threshold = compiler.number(measured), math.nan
    if limit:
        with suppress(AbsentError), np.errstate(all="ignore"):
            threshold = float(np.min(compiler.beside(limit, compiler.number(limit), number).get(Scope({}))))
    pick = np.fmin if extreme == "min" else np.fmax

    def measure(scope: Scope) -> float:
        try:
            with np.errstate(all="ignore"):
                return float(pick.reduce(np.ravel(number.get(scope)).astype(float), initial=math.nan))
        except AbsentError:
            return math.nan

    label = f"{extreme} of {_label(measured)}" if number.is_array else _label(measured)
    return Compared(label, measure, threshold if math.isfinite(threshold) else None, names_in(measured))


def _label(node: ast.expr) -> str:
    if isinstance(node, ast.Call) and len(node.args) == 1:
        return f"{ast.unparse(node.func)} of {_label(node.args[0])}"
    return re.sub(r"(?<![\w.])msg\.", "", ast.unparse(node))
