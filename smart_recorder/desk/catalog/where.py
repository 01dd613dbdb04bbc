"""`--where`: the triggers' expression language, over the keys of events.

The triggers' compiler checks the expression and defines its meaning. It takes one event at a time, too slow for a
fleet, so the common operations are done here on whole columns. The rest go through it once for each distinct input.
"""

import ast
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial, reduce
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Event, Position
from smart_recorder.core.spelling import suggestion
from smart_recorder.desk.catalog import mistakes
from smart_recorder.desk.catalog.model import ClipState
from smart_recorder.store.notes import STATUSES
from smart_recorder.triggers.expression import polygons
from smart_recorder.triggers.expression.compiler import Compiler
from smart_recorder.triggers.expression.operations import ARITHMETIC, COMPARISONS, FUNCTIONS, floats
from smart_recorder.triggers.expression.patterns import Pattern
from smart_recorder.triggers.expression.syntax import MAX_LENGTH, parse
from smart_recorder.triggers.expression.values import NUMBER, TEXT, AbsentError, Scope, Value

_TYPES = {
    **{field.name: str(field.type) for field in fields(Event) if field.name != "position"},
    **{f"position.{field.name}": str(field.type) for field in fields(Position)},
    "clip_state": "str",
    "status": "str",
    "tags": "str",
}
_LISTS = "keep", "peers", "tags"
_CHOICES = {"clip_state": get_args(ClipState), "status": STATUSES}
_KINDS = {name: TEXT if "str" in hint else NUMBER for name, hint in _TYPES.items()}


class _Column(NamedTuple):
    """Where `known` is false, the value is null and means nothing."""

    values: Any
    known: Any

    @property
    def truth(self) -> Any:
        return np.asarray(self.values).astype(bool)


def _names_in(node: ast.AST) -> list[str]:
    used = {ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute)}
    return [name for name in _KINDS if name in used]


class Where:
    def __init__(self, text: str) -> None:
        """Raises InputError."""
        mistakes.check_text(text[:MAX_LENGTH])
        self._tree = parse(text, "where", ())
        self.names = _names_in(self._tree)
        self._compiler = Compiler({})
        for name, kind in _KINDS.items():
            self._compiler.add_variable(name, kind, is_array=name in _LISTS)
        try:
            self._check_position()
            mistakes.check_tree(self._tree, [key for key in _KINDS if _KINDS[key] == TEXT], _KINDS, _CHOICES)
            self._compiler.truth(self._tree)
        except InputError as error:
            raise InputError(f"in 'where', {error}") from None

    def _check_position(self) -> None:
        nodes = list(ast.walk(self._tree))
        owners = {id(node.value): node for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            is_position = isinstance(node, ast.Name) and node.id == "position"
            if is_position and (name := ast.unparse(owners.get(id(node), node))) not in _KINDS:
                known = [key for key in _KINDS if key.startswith("position.")]
                hint = f"pick one of {', '.join(known)}" if name == "position" else suggestion(name, known)
                raise InputError(f"{name!r} is no number or text; {hint}")

    def holds(self, columns: Mapping[str, Sequence[Any]], count: int) -> NDArray[np.bool_]:
        """For each of `count` events. `columns` has the values of each of `names`, with lists as JSON."""
        try:
            with np.errstate(all="ignore"):
                result = _Evaluation(self._compiler, columns).column(self._tree)
        except (InputError, ArithmeticError, ValueError) as error:
            raise InputError(f"in 'where', {error}") from None
        return np.broadcast_to(result.truth & result.known, count)


class _Evaluation:
    def __init__(self, compiler: Compiler, columns: Mapping[str, Sequence[Any]]) -> None:
        self._compiler, self._columns = compiler, columns
        self._done: dict[str, _Column] = {}

    def column(self, node: ast.expr) -> _Column:
        if (text := ast.unparse(node)) not in self._done:
            value = self._compiler.value(node)
            if text in self._columns:
                self._done[text] = _from_values(self._columns[text], value.kind)
            else:
                self._done[text] = self._at_once(node) or self._one_by_one(node, value)
        return self._done[text]

    def _at_once(self, node: ast.expr) -> _Column | None:
        if isinstance(node, ast.BoolOp):
            return reduce(_both if isinstance(node.op, ast.And) else _either, map(self.column, node.values))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            operand = self.column(node.operand)
            return _Column(~operand.truth, operand.known)
        if not _names_in(node):
            return None
        if isinstance(node, ast.UnaryOp):
            return self._apply(lambda a: (-1 if isinstance(node.op, ast.USub) else 1) * floats(a), [node.operand])
        if isinstance(node, ast.BinOp) and (operation := ARITHMETIC.get(type(node.op))):
            return self._apply(lambda a, b: operation(floats(a), floats(b)), [node.left, node.right])
        if isinstance(node, ast.Compare) and all(type(operator) in COMPARISONS for operator in node.ops):

            def chain(*operands: Any) -> Any:
                links = zip(node.ops, operands, operands[1:], strict=False)
                return reduce(np.logical_and, (COMPARISONS[type(operator)](a, b) for operator, a, b in links))

            return self._apply(chain, [node.left, *node.comparators])
        return self._call(ast.unparse(node.func), node.args) if isinstance(node, ast.Call) else None

    def _call(self, name: str, arguments: list[ast.expr]) -> _Column | None:
        if name == "inside" and isinstance(arguments[2], ast.List | ast.Tuple):
            x, y = (self.column(argument) for argument in arguments[:2])
            known = x.known & y.known & np.isfinite(floats(x.values)) & np.isfinite(floats(y.values))
            return _Column(_inside(polygons.written(arguments[2]), floats(x.values), floats(y.values)), known)
        if name == "matches":
            return self._apply(partial(_matches, Pattern(ast.literal_eval(arguments[1]))), arguments[:1])
        if name in FUNCTIONS and (not FUNCTIONS[name][1] or len(arguments) > 1):
            return self._apply(FUNCTIONS[name][0], arguments)
        return None

    def _apply(self, function: Callable[..., Any], nodes: list[ast.expr]) -> _Column | None:
        if any(self._compiler.value(node).is_array for node in nodes):
            return None
        operands = [self.column(node) for node in nodes]
        return _Column(function(*(one.values for one in operands)), reduce(np.logical_and, (o.known for o in operands)))

    def _one_by_one(self, node: ast.expr, value: Value) -> _Column:
        names = _names_in(node)

        def evaluate(row: tuple[Any, ...]) -> Any:
            scope = Scope(dict(zip(names, row, strict=True)))
            for name in scope.names.keys() & _LISTS:
                scope.names[name] = json.loads(scope.names[name] or "null")
            try:
                return value.get(scope)
            except AbsentError:
                return None

        rows = list(zip(*(self._columns[name] for name in names), strict=True)) if names else [()]
        results = {row: evaluate(row) for row in set(rows)}
        return _from_values([results[row] for row in rows], value.kind)


def _from_values(values: Sequence[Any], kind: str) -> _Column:
    column = np.array(values, object)
    known = np.array([value is not None for value in values], bool)
    column[~known] = "" if kind == TEXT else 0
    return _Column(column if kind == TEXT else np.array(column.tolist()), known)


def _both(left: _Column, right: _Column) -> _Column:
    """As in a trigger, the right side is not looked at if the left is false."""
    return _Column(left.truth & right.truth, left.known & (~left.truth | right.known))


def _either(left: _Column, right: _Column) -> _Column:
    """A null on one side leaves it to the other."""
    return _Column((left.truth & left.known) | (right.truth & right.known), np.True_)


def _matches(pattern: Pattern, column: Any) -> Any:
    texts = column.tolist()
    found = {text for text in set(texts) if pattern.is_in(text)}
    return np.array([text in found for text in texts], bool)


def _inside(corners: list[polygons.Point], x: Any, y: Any) -> Any:
    """`polygons.contains`, for arrays of points."""
    is_inside = is_on_edge = np.False_
    for (x0, y0), (x1, y1) in zip([corners[-1], *corners], corners, strict=False):
        side = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)
        is_between = (min(x0, x1) <= x) & (x <= max(x0, x1)) & (min(y0, y1) <= y) & (y <= max(y0, y1))
        is_on_edge = is_on_edge | ((side == 0) & is_between)
        is_inside = is_inside ^ (((y0 > y) != (y1 > y)) & ((side > 0) == (y1 > y0)))
    return is_inside | is_on_edge
