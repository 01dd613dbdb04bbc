"""Checks an expression against a message type and turns it into closures.

Every name, field and operand is settled here, so the closures can reach nothing but the message's own values.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatchmethod
from typing import Any, NamedTuple

import numpy as np

from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import nearest, suggestion
from smart_recorder.messages.definitions import MessageType, nested_type
from smart_recorder.triggers.expression import operations
from smart_recorder.triggers.expression.operations import ARITHMETIC, BITWISE, COMPARISONS, FUNCTIONS
from smart_recorder.triggers.fields import field_of, is_array, is_text, primitive

MAX_STEPS = 200_000
_ITEMS_A_STEP = 200  # what numpy does in about the time of one step in Python

_NUMBER, _TEXT = "number", "text"
_WORDS = {"true": True, "false": False, "inf": float("inf"), "pi": float(np.pi)}


@dataclass
class _Scope:
    names: dict[str, Any]
    steps: int = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise InputError(f"'when' needs more than {MAX_STEPS} steps for one message; use whole arrays, not loops")


class _Value(NamedTuple):
    kind: str  # a number, text, or the name of a message type
    is_array: bool
    get: Callable[[_Scope], Any]
    is_single: bool = False  # it holds a float32 field's value, and is compared at that precision


class _AbsentError(Exception):
    """There is no previous message, or no such item."""


def compile_condition(tree: ast.expr, message_type: MessageType) -> Callable[[Any, Any], bool]:
    """The result takes a message and the one before it, or None."""
    root = _Compiler(message_type).truth(tree)

    def holds(message: Any, previous: Any) -> bool:
        try:
            with np.errstate(all="ignore"):
                return bool(root(_Scope({"msg": message, "prev": previous})))
        except _AbsentError:
            return False

    return holds


def compile_number(tree: ast.expr, message_type: MessageType) -> tuple[Callable[[Any, Any], Any], bool]:
    """Like `compile_condition`, for a number, which is NaN where it is absent. Also says whether it is an array."""
    root = _Compiler(message_type).number(tree)

    def evaluate(message: Any, previous: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return root.get(_Scope({"msg": message, "prev": previous}))
        except _AbsentError:
            return np.nan

    return evaluate, root.is_array


def _kind_of(constant: object) -> str:
    return _TEXT if isinstance(constant, str) else _NUMBER


def _constant(value: Any) -> _Value:
    return _Value(_kind_of(value), False, lambda _: value)


def _wrong(node: ast.AST, cause: str) -> InputError:
    return InputError(f"in 'when', {ast.unparse(node)!r} {cause}")


class _Compiler:
    def __init__(self, message_type: MessageType) -> None:
        self._type = message_type
        self._constants = _WORDS | message_type.constants()
        self._variables = {"msg": message_type.name, "prev": message_type.name}
        self._singles: set[str] = set()

    def value(self, node: ast.expr) -> _Value:
        value = self._compile(node)

        def metered(scope: _Scope) -> Any:
            result = value.get(scope)
            scope.spend(1)
            return result

        return value._replace(get=metered)

    def truth(self, node: ast.expr) -> Callable[[_Scope], Any]:
        value = self.value(node)
        if value.is_array:
            raise _wrong(node, "is an array; wrap it in any() or all()")
        return self._plain(node, value).get

    def _plain(self, node: ast.expr, value: _Value, *kinds: str) -> _Value:
        if value.kind not in (_NUMBER, _TEXT):
            raise _wrong(node, f"is a {value.kind}; pick one of {', '.join(self._type.fields(value.kind))}")
        if kinds and value.kind not in kinds:
            raise _wrong(node, f"is {value.kind}, where {kinds[0]} is needed")

        def weighed(scope: _Scope) -> Any:
            """Whoever works through an array or a text pays for its length."""
            result = value.get(scope)
            if value.is_array and value.kind == _TEXT:
                scope.spend(len(result) + sum(map(len, result)) // _ITEMS_A_STEP)
                return np.array(result, object)
            scope.spend(len(result) // _ITEMS_A_STEP)
            return result

        return value._replace(get=weighed) if value.is_array or value.kind == _TEXT else value

    def number(self, node: ast.expr) -> _Value:
        return self._plain(node, self.value(node), _NUMBER)

    @singledispatchmethod
    def _compile(self, node: ast.expr) -> _Value:
        raise _wrong(node, "cannot stand here")

    @_compile.register
    def _literal(self, node: ast.Constant) -> _Value:
        return _constant(node.value)

    @_compile.register
    def _name(self, node: ast.Name) -> _Value:
        if node.id in self._variables:

            def get(scope: _Scope) -> Any:
                if scope.names[node.id] is None:
                    raise _AbsentError
                return scope.names[node.id]

            return _Value(self._variables[node.id], False, get, node.id in self._singles)
        if node.id not in self._constants:
            fields = [f"msg.{name}" for name in self._type.fields(self._type.name)]
            known = [*self._variables, *self._constants, *fields]
            meant = f"msg.{node.id}" if nearest(node.id, self._type.fields(self._type.name)) else node.id
            raise _wrong(node, f"is unknown; {suggestion(meant, known)}")
        return _constant(self._constants[node.id])

    @_compile.register
    def _attribute(self, node: ast.Attribute) -> _Value:
        if ast.unparse(node) in self._constants:
            return _constant(self._constants[ast.unparse(node)])
        owner, name = self.value(node.value), node.attr
        if owner.is_array:
            raise _wrong(node.value, f"is an array; index it, or write any(item.{name} ... for item in ...)")
        if owner.kind in (_NUMBER, _TEXT):
            raise _wrong(node.value, "has no fields")
        if (constant := f"{owner.kind.rpartition('/')[2]}.{name}") in self._constants:
            return _constant(self._constants[constant])
        field = field_of(self._type, owner.kind, name)
        kind = nested_type(field) or (_TEXT if is_text(field) else _NUMBER)
        return _Value(
            kind, is_array(field), lambda scope: getattr(owner.get(scope), name), primitive(field) == "float32"
        )

    @_compile.register
    def _subscript(self, node: ast.Subscript) -> _Value:
        array = self.value(node.value)
        if not array.is_array:
            raise _wrong(node.value, "is no array")
        if isinstance(node.slice, ast.Slice):
            bounds = [part and self._index(part) for part in (node.slice.lower, node.slice.upper, node.slice.step)]

            def part_of(scope: _Scope) -> Any:
                items = array.get(scope)[slice(*(bound and bound(scope) for bound in bounds))]
                scope.spend(len(items) // _ITEMS_A_STEP if isinstance(items, list) else 0)
                return items

            return array._replace(get=part_of)
        index = self._index(node.slice)

        def item(scope: _Scope) -> Any:
            items, position = array.get(scope), index(scope)
            if not -len(items) <= position < len(items):
                raise _AbsentError
            return items[position]

        return _Value(array.kind, False, item, array.is_single)

    def _index(self, node: ast.expr) -> Callable[[_Scope], int]:
        number = self.number(node)
        if number.is_array:
            raise _wrong(node, "is an array, where an index is needed")
        return lambda scope: int(operations.bits(number.get(scope)))

    @_compile.register(ast.Tuple)
    @_compile.register(ast.List)
    def _sequence(self, node: Any) -> _Value:
        items = [self._plain(item, self.value(item)) for item in node.elts]
        if len({item.kind for item in items}) != 1 or any(item.is_array for item in items):
            raise _wrong(node, "must hold only numbers or only text")
        return _array(items[0].kind, lambda scope: [item.get(scope) for item in items])

    @_compile.register(ast.GeneratorExp)
    @_compile.register(ast.ListComp)
    def _loop(self, node: Any) -> _Value:
        outer, loops = dict(self._variables), []
        for loop in node.generators:
            source = self.value(loop.iter)
            if not source.is_array:
                raise _wrong(loop.iter, "is no array")
            if loop.target.id in self._variables:
                raise _wrong(loop.target, "is already in use; pick another name")
            self._variables[loop.target.id] = source.kind
            (self._singles.add if source.is_single else self._singles.discard)(loop.target.id)
            loops.append((loop.target.id, source.get, [self.truth(test) for test in loop.ifs]))
        element = self.value(node.elt)
        self._variables = outer
        if element.is_array:
            raise _wrong(node.elt, "is an array; wrap it in any() or all()")

        def collect(scope: _Scope, depth: int = 0) -> list[Any]:
            if depth == len(loops):
                return [element.get(scope)]
            name, source, tests = loops[depth]
            results = []
            for item in source(scope):
                scope.names[name] = item
                if all(test(scope) for test in tests):
                    results += collect(scope, depth + 1)
            return results

        return _array(element.kind, collect)._replace(is_single=element.is_single)

    @_compile.register
    def _unary(self, node: ast.UnaryOp) -> _Value:
        if isinstance(node.op, ast.Not):
            test = self.truth(node.operand)
            return _Value(_NUMBER, False, lambda scope: not test(scope))
        operand, sign = self.number(node.operand), -1 if isinstance(node.op, ast.USub) else 1
        if isinstance(node.operand, ast.Constant):
            return _constant(sign * operand.get(_Scope({})))
        return operand._replace(get=lambda scope: sign * operations.floats(operand.get(scope)))

    @_compile.register
    def _binary(self, node: ast.BinOp) -> _Value:
        left, right, kind = self.number(node.left), self.number(node.right), type(node.op)
        apply, cast = (ARITHMETIC[kind], operations.floats) if kind in ARITHMETIC else (BITWISE[kind], operations.bits)
        return _pairwise(left, right, lambda a, b: apply(cast(a), cast(b)))

    @_compile.register
    def _logic(self, node: ast.BoolOp) -> _Value:
        tests, combine = [self.truth(value) for value in node.values], all if isinstance(node.op, ast.And) else any
        return _Value(_NUMBER, False, lambda scope: combine(test(scope) for test in tests))

    @_compile.register
    def _choice(self, node: ast.IfExp) -> _Value:
        test, chosen, other = self.truth(node.test), self.value(node.body), self.value(node.orelse)
        if chosen[:2] != other[:2]:
            raise _wrong(node, "must give the same kind of value either way")
        return chosen._replace(get=lambda scope: (chosen if test(scope) else other).get(scope))

    @_compile.register
    def _compare(self, node: ast.Compare) -> _Value:
        operands = [node.left, *node.comparators]
        first, *others = (self._link(*link) for link in zip(operands, node.ops, operands[1:], strict=False))
        for other in others:
            first = _pairwise(first, other, np.logical_and)
        return first

    def _link(self, left_node: ast.expr, operator: ast.cmpop, right_node: ast.expr) -> _Value:
        left = self._plain(left_node, self.value(left_node))
        right = self._plain(right_node, self.value(right_node), left.kind)
        if left.is_single or right.is_single:
            left, right = _as_single(left), _as_single(right)
        if type(operator) in COMPARISONS:
            return _pairwise(left, right, COMPARISONS[type(operator)])
        if not right.is_array and (left.is_array or right.kind != _TEXT):
            raise _wrong(right_node, "is no array")
        negate = isinstance(operator, ast.NotIn)
        if left.is_array and left.kind == _NUMBER:
            return _Value(_NUMBER, True, lambda scope: np.isin(left.get(scope), right.get(scope), invert=negate))
        if left.is_array:
            raise _wrong(left_node, "is an array of text; loop over it")
        return _Value(_NUMBER, False, lambda scope: (left.get(scope) in right.get(scope)) != negate)

    @_compile.register
    def _call(self, node: ast.Call) -> _Value:
        name = ast.unparse(node.func)
        function, reduces = FUNCTIONS[name]
        values = [self.value(argument) if name == "len" else self.number(argument) for argument in node.args]
        if name in ("min", "max") and len(values) > 1:
            result = values[0]
            for value in values[1:]:
                result = _pairwise(result, value, function)
            return result._replace(is_single=any(value.is_single for value in values))
        if len(values) != 1:
            raise _wrong(node, "needs one argument")
        if reduces and not values[0].is_array and values[0].kind != _TEXT:
            raise _wrong(node.args[0], "is no array")
        (value,) = values
        is_single = value.is_single and name in ("abs", "min", "max")
        return _Value(_NUMBER, value.is_array and not reduces, lambda scope: function(value.get(scope)), is_single)


def _as_single(value: _Value) -> _Value:
    return value._replace(get=lambda scope: np.asarray(value.get(scope), np.float32))


def _array(kind: str, items: Callable[[_Scope], list[Any]]) -> _Value:
    return _Value(kind, True, (lambda scope: np.array(items(scope))) if kind == _NUMBER else items)


def _pairwise(left: _Value, right: _Value, apply: Callable[[Any, Any], Any]) -> _Value:
    def get(scope: _Scope) -> Any:
        first, second = left.get(scope), right.get(scope)
        if left.is_array and right.is_array and len(first) != len(second):
            raise _AbsentError
        return apply(first, second)

    return _Value(_NUMBER, left.is_array or right.is_array, get)
