"""The numbers that an expression compares, and their thresholds."""

import ast
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from smart_recorder.core.errors import InputError
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Signal
from smart_recorder.triggers.expression.compiler import compile_number


def compared_signals(tree: ast.expr, message_type: MessageType) -> list[Signal]:
    """In the order in which they stand in the expression. Comparisons of text give none."""
    signals = {}
    for measured, limit, extreme in _comparisons(tree, [], needs_all=False):
        try:
            signal = _signal(measured, limit, extreme, message_type)
        except InputError:
            continue
        signals[signal.label, signal.threshold] = signal
    return list(signals.values())


def _comparisons(
    node: ast.expr, loops: list[ast.comprehension], *, needs_all: bool
) -> Iterator[tuple[ast.expr, ast.expr | None, str]]:
    """Each measured value, the constant that it is compared with, and which extreme of an array decides."""
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            yield from _comparisons(value, loops, needs_all=needs_all)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield from _comparisons(node.operand, loops, needs_all=needs_all)
    elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("any", "all"):
        yield from _comparisons(node.args[0], loops, needs_all=ast.unparse(node.func) == "all")
    elif isinstance(node, ast.GeneratorExp | ast.ListComp):
        yield from _comparisons(node.elt, loops + node.generators, needs_all=needs_all)
    elif isinstance(node, ast.Compare):
        operands = [node.left, *node.comparators]
        for left, operator, right in zip(operands, node.ops, operands[1:], strict=False):
            sides = (left, right, ast.Lt | ast.LtE), (right, left, ast.Gt | ast.GtE)
            for side, other, is_below in sides:
                if _varies(side, loops):
                    has_limit = not _varies(other, loops) and not isinstance(operator, ast.In | ast.NotIn)
                    extreme = "min" if isinstance(operator, is_below) != needs_all else "max"
                    yield _looped(side, loops), other if has_limit else None, extreme
    elif _varies(node, loops):
        yield _looped(node, loops), None, "min" if needs_all else "max"


def _varies(node: ast.expr, loops: list[ast.comprehension]) -> bool:
    if isinstance(node, ast.Attribute) and node.attr.isupper():  # a constant, such as msg.ERROR
        return False
    variables = {"msg", "prev", *(ast.unparse(loop.target) for loop in loops)}
    return any(isinstance(part, ast.Name) and part.id in variables for part in ast.walk(node))


def _looped(node: ast.expr, loops: list[ast.comprehension]) -> ast.expr:
    return ast.ListComp(node, loops) if loops else node


def _signal(measured: ast.expr, limit: ast.expr | None, extreme: str, message_type: MessageType) -> Signal:
    evaluate, is_array = compile_number(measured, message_type)
    threshold = float(compile_number(limit, message_type)[0](None, None)) if limit else math.nan
    pick = np.fmin if extreme == "min" else np.fmax
    previous = None

    def measure(_: int, message: Any) -> float:
        nonlocal previous
        values, previous = evaluate(message, previous), message
        return float(pick.reduce(np.ravel(values).astype(float), initial=math.nan))

    label = f"{extreme} of {_label(measured)}" if is_array else _label(measured)
    return Signal(label, measure, threshold if math.isfinite(threshold) else None)


def _label(node: ast.expr) -> str:
    if isinstance(node, ast.Call) and len(node.args) == 1:
        return f"{ast.unparse(node.func)} of {_label(node.args[0])}"
    return re.sub(r"(?<![\w.])msg\.", "", ast.unparse(node))
