"""Checks an expression against message types and turns it into closures.

Every name, field and operand is settled here, so the closures can reach nothing but the message's own values.
"""

import ast
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import singledispatchmethod
from typing import Any

import numpy as np

from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import nearest, suggestion
from smart_recorder.messages.decoders.base import nested_type, read_field
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.expression import operations, polygons
from smart_recorder.triggers.expression.operations import ARITHMETIC, BITWISE, COMPARISONS, FUNCTIONS
from smart_recorder.triggers.expression.patterns import Pattern
from smart_recorder.triggers.expression.values import (
    ITEMS_A_STEP,
    NUMBER,
    TEXT,
    UNTYPED,
    AbsentError,
    Scope,
    UnsetError,
    Value,
    conformed,
    present,
)
from smart_recorder.triggers.fields import field_name, field_of, is_array, is_text, is_untyped, primitive

_WORDS = {"true": True, "false": False, "inf": float("inf"), "pi": float(np.pi)}


def _kind_of(constant: object) -> str:
    return TEXT if isinstance(constant, str) else NUMBER


def _constant(value: Any) -> Value:
    return Value(_kind_of(value), False, lambda _: value)


def _wrong(node: ast.AST, cause: str) -> InputError:
    return InputError(f"{ast.unparse(node)!r} {cause}")


def _message(message_type: MessageType) -> Value:
    is_undescribed = not message_type.decoder.is_typed and not message_type.fields(message_type.name)
    return Value(UNTYPED if is_undescribed else message_type.name, False, lambda _: None, origin=message_type)


def _type_of(value: Value) -> MessageType:
    assert value.origin, "only a message can hold a message or a JSON value"
    return value.origin


def _constants_of(owner: Value) -> dict[str, Any]:
    """Those that the owner's own type declares."""
    prefix = re.split("[/.]", owner.kind)[-1] + "."
    constants = _type_of(owner).constants()
    return {name.removeprefix(prefix): value for name, value in constants.items() if name.startswith(prefix)}


class Compiler:
    def __init__(self, types: Mapping[str, MessageType]) -> None:
        """`types` has the type of each name that stands for a message. In a clash of constants, the first wins."""
        self._constants = dict(_WORDS)
        for message_type in reversed(list(types.values())):
            self._constants |= message_type.constants()
        self._variables = {name: _message(message_type) for name, message_type in types.items()}
        self._plain_variables: dict[str, Value] = {}
        self._loop_names: set[str] = set()
        self._has_several_types = not types.keys() <= {"msg", "prev"}
        self._unshaped = 0  # how many numbers so far may turn out to be arrays

    def add_variable(self, name: str, kind: str, *, is_array: bool = False) -> None:
        """Makes `name` stand for a number, a text or an array of them. It may be null, like a key of a JSON message."""
        self._plain_variables[name] = Value(kind, is_array, lambda scope: present(scope.names[name]))

    def add_item(self, node: ast.expr) -> Value:
        """Makes `item` stand for an item of this array, and gives the array."""
        array = self._variables["item"] = self._as_array(node, self.value(node))
        self._loop_names.add("item")
        self._has_several_types = True
        if array.kind not in (NUMBER, TEXT, UNTYPED):
            self._constants |= _constants_of(array)
        return array

    def leaves(self, node: ast.expr) -> list[Value]:
        """Each number, text and array of them in a value, which may be a message or a tuple."""
        if isinstance(node, ast.Tuple | ast.List):
            return [leaf for part in node.elts for leaf in self.leaves(part)]
        return self._leaves(node, self.value(node), ())

    def _leaves(self, node: ast.expr, value: Value, outer: tuple[str, ...]) -> list[Value]:
        if value.kind in (NUMBER, TEXT, UNTYPED):
            return [value]
        if value.is_array or value.kind in outer:
            raise _wrong(node, "holds any number of messages; pick some of its fields")
        fields = (self._field(node, value, name) for name in _type_of(value).fields(value.kind))
        return [leaf for field in fields for leaf in self._leaves(node, field, (*outer, value.kind))]

    def value(self, node: ast.expr) -> Value:
        value = self._compile(node)

        def metered(scope: Scope) -> Any:
            result = value.get(scope)
            scope.spend(1)
            return result

        return value._replace(get=metered)

    def truth(self, node: ast.expr) -> Callable[[Scope], Any]:
        value = self.value(node)
        if value.is_array:
            raise _wrong(node, "is an array; wrap it in any() or all()")
        if value.kind == UNTYPED:
            return lambda scope: bool(value.get(scope))
        get = self._plain(node, value).get

        def single(scope: Scope) -> Any:
            if isinstance(result := get(scope), np.ndarray) and result.ndim:
                raise _wrong(node, "is an array; wrap it in any() or all()")
            return result

        return single if self._unshaped else get

    def _as_array(self, node: ast.expr, value: Value) -> Value:
        if value.kind == UNTYPED and not value.is_array:
            return conformed(value, UNTYPED, ast.unparse(node), is_array=True)
        if not value.is_array:
            raise _wrong(node, "is no array")
        return value

    def _plain(self, node: ast.expr, value: Value, *kinds: str) -> Value:
        if value.kind == UNTYPED:
            kind = kinds[0] if kinds else NUMBER
            self._unshaped += (is_open := kind == NUMBER and not value.is_array)
            value = conformed(value, kind, ast.unparse(node), is_array=None if is_open else value.is_array)
        if value.kind not in (NUMBER, TEXT):
            raise _wrong(node, f"is a {value.kind}; pick one of {', '.join(_type_of(value).fields(value.kind))}")
        if kinds and value.kind not in kinds:
            raise _wrong(node, f"is {value.kind}, where {kinds[0]} is needed")

        def weighed(scope: Scope) -> Any:
            """Whoever works through an array or a text pays for its length."""
            result = value.get(scope)
            if value.is_array and value.kind == TEXT:
                scope.spend(len(result) + sum(map(len, result)) // ITEMS_A_STEP)
                return np.array(result, object)
            scope.spend(len(result) // ITEMS_A_STEP)
            return result

        return value._replace(get=weighed) if value.is_array or value.kind == TEXT else value

    def number(self, node: ast.expr) -> Value:
        return self._plain(node, self.value(node), NUMBER)

    @singledispatchmethod
    def _compile(self, node: ast.expr) -> Value:
        raise _wrong(node, "cannot stand here")

    @_compile.register
    def _literal(self, node: ast.Constant) -> Value:
        return _constant(node.value)

    @_compile.register
    def _name(self, node: ast.Name) -> Value:
        if node.id in self._variables:
            return self._variable(node.id)
        if node.id in self._plain_variables:
            return self._plain_variables[node.id]
        if node.id not in self._constants:
            known, meant = [*self._variables, *self._plain_variables, *self._constants], node.id
            for name, owner in self._variables.items():
                if not name.startswith("prev") and owner.kind not in (NUMBER, TEXT, UNTYPED):
                    fields = _type_of(owner).fields(owner.kind)
                    known += [f"{name}.{field}" for field in fields]
                    meant = f"{name}.{node.id}" if meant == node.id and nearest(node.id, fields) else meant
            raise _wrong(node, f"is unknown; {suggestion(meant, known)}")
        return _constant(self._constants[node.id])

    def _variable(self, name: str) -> Value:
        def get(scope: Scope) -> Any:
            if (found := scope.names.get(name)) is None:
                raise missing
            return found

        missing = UnsetError if name in self._loop_names else AbsentError
        return self._variables[name]._replace(is_array=False, get=get)

    @_compile.register
    def _attribute(self, node: ast.Attribute) -> Value:
        if ast.unparse(node) in self._variables:  # prev.NAME
            return self._variable(ast.unparse(node))
        if ast.unparse(node) in self._plain_variables:
            return self._plain_variables[ast.unparse(node)]
        if ast.unparse(node) in self._constants:
            return _constant(self._constants[ast.unparse(node)])
        owner, name = self.value(node.value), node.attr
        if owner.is_array:
            raise _wrong(node.value, f"is an array; index it, or write any(item.{name} ... for item in ...)")
        if owner.kind in (NUMBER, TEXT):
            raise _wrong(node.value, "has no fields")
        message_type, constants = _type_of(owner), _constants_of(owner)
        if name in constants and name not in message_type.decoder.types.get(owner.kind, ()):
            return _constant(constants[name])
        owner = self._unstamped(node, owner, name)
        return self._field(node, owner, field_name(message_type, owner.kind, name))

    def _unstamped(self, node: ast.expr, owner: Value, name: str) -> Value:
        """Lets `linear.x` fit both Twist and TwistStamped, since robots differ in which they publish."""
        types = _type_of(owner).decoder.types
        fields = types.get(owner.kind, {})
        if owner.kind.endswith("Stamped") and name not in fields and len(others := fields.keys() - {"header"}) == 1:
            (content,) = others
            if not is_array(fields[content]) and name in types.get(nested_type(fields[content]) or "", ()):
                return self._field(node, owner, content)
        return owner

    def _field(self, node: ast.expr, owner: Value, name: str) -> Value:
        message_type = _type_of(owner)
        field, decoder = field_of(message_type, owner.kind, name), message_type.decoder
        enum = decoder.enums.get((owner.kind, name))
        if self._has_several_types and not enum:
            own = _constants_of(owner)
            enum = own if "item" in self._loop_names else message_type.constants() | own
        kind = nested_type(field) or (TEXT if is_text(field) else UNTYPED if is_untyped(field) else NUMBER)
        value = Value(
            kind,
            is_array(field),
            lambda scope: present(read_field(owner.get(scope), name)),
            primitive(field) == "float32",
            enum,
            message_type,
        )
        return value if decoder.is_typed else conformed(value, kind, ast.unparse(node), is_array=value.is_array)

    def _is_map(self, value: Value) -> bool:
        return value.is_array and value.origin is not None and value.kind in value.origin.decoder.map_entries

    def _keys(self, entries: Value) -> Value:
        kind = TEXT if is_text(_type_of(entries).fields(entries.kind)["key"]) else NUMBER
        return _array(kind, lambda scope: [entry.key for entry in entries.get(scope)])

    def _lookup(self, node: ast.Subscript, entries: Value) -> Value:
        key = self._plain(node.slice, self.value(node.slice), self._keys(entries).kind)
        if key.is_array:
            raise _wrong(node.slice, "is an array, where a key is needed")

        def entry(scope: Scope) -> Any:
            found, wanted = entries.get(scope), key.get(scope)
            scope.spend(len(found))
            return present(next((entry for entry in found if entry.key == wanted), None))

        return self._field(node, entries._replace(is_array=False, get=entry), "value")

    @_compile.register
    def _subscript(self, node: ast.Subscript) -> Value:
        array = self.value(node.value)
        if self._is_map(array):
            return self._lookup(node, array)
        is_object = not array.is_array and array.kind not in (NUMBER, TEXT)
        if is_object and isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
            return self._field(node, array, node.slice.value)
        array = self._as_array(node.value, array)
        if isinstance(node.slice, ast.Slice):
            bounds = [part and self._index(part) for part in (node.slice.lower, node.slice.upper, node.slice.step)]

            def part_of(scope: Scope) -> Any:
                items = array.get(scope)[slice(*(bound and bound(scope) for bound in bounds))]
                scope.spend(len(items) // ITEMS_A_STEP if isinstance(items, list) else 0)
                return items

            return array._replace(get=part_of)
        index = self._index(node.slice)

        def item(scope: Scope) -> Any:
            items, position = array.get(scope), index(scope)
            if not -len(items) <= position < len(items):
                raise AbsentError
            return present(items[position])

        return array._replace(is_array=False, get=item)

    def _index(self, node: ast.expr) -> Callable[[Scope], int]:
        number = self.number(node)
        if number.is_array:
            raise _wrong(node, "is an array, where an index is needed")
        return lambda scope: int(operations.bits(number.get(scope)))

    @_compile.register(ast.Tuple)
    @_compile.register(ast.List)
    def _sequence(self, node: Any) -> Value:
        items = [self._plain(item, self.value(item)) for item in node.elts]
        if len({item.kind for item in items}) != 1 or any(item.is_array for item in items):
            raise _wrong(node, "must hold only numbers or only text")
        return _array(items[0].kind, lambda scope: [item.get(scope) for item in items])

    @_compile.register(ast.GeneratorExp)
    @_compile.register(ast.ListComp)
    def _loop(self, node: Any) -> Value:
        outer, loops = dict(self._variables), []
        for loop in node.generators:
            source = self._as_array(loop.iter, self.value(loop.iter))
            if loop.target.id in self._variables or loop.target.id in self._plain_variables:
                raise _wrong(loop.target, "is already in use; pick another name")
            self._variables[loop.target.id] = source
            self._loop_names.add(loop.target.id)
            loops.append((loop.target.id, source.get, [self.truth(test) for test in loop.ifs]))
        element = self.value(node.elt)
        self._variables = outer
        if element.is_array:
            raise _wrong(node.elt, "is an array; wrap it in any() or all()")

        def collect(scope: Scope, depth: int = 0) -> list[Any]:
            if depth == len(loops):
                return [element.get(scope)]
            name, source, tests = loops[depth]
            results = []
            for item in source(scope):
                scope.names[name] = item
                try:
                    if all(test(scope) for test in tests):
                        results += collect(scope, depth + 1)
                except UnsetError:
                    continue
            return results

        return _array(element.kind, collect)._replace(is_single=element.is_single, origin=element.origin)

    @_compile.register
    def _unary(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            test = self.truth(node.operand)
            return Value(NUMBER, False, lambda scope: not test(scope))
        operand, sign = self.number(node.operand), -1 if isinstance(node.op, ast.USub) else 1
        if isinstance(node.operand, ast.Constant):
            return _constant(sign * operand.get(Scope({})))
        return operand._replace(get=lambda scope: sign * operations.floats(operand.get(scope)))

    @_compile.register
    def _binary(self, node: ast.BinOp) -> Value:
        left, right, kind = self.number(node.left), self.number(node.right), type(node.op)
        apply, cast = (ARITHMETIC[kind], operations.floats) if kind in ARITHMETIC else (BITWISE[kind], operations.bits)
        return _pairwise(left, right, lambda a, b: apply(cast(a), cast(b)))

    @_compile.register
    def _logic(self, node: ast.BoolOp) -> Value:
        tests = [self.truth(value) for value in node.values]
        if isinstance(node.op, ast.And):
            return Value(NUMBER, False, lambda scope: all(test(scope) for test in tests))

        def either(scope: Scope) -> bool:
            for test in tests:
                with suppress(UnsetError):
                    if test(scope):
                        return True
            return False

        return Value(NUMBER, False, either)

    @_compile.register
    def _choice(self, node: ast.IfExp) -> Value:
        test, chosen, other = self.truth(node.test), self.value(node.body), self.value(node.orelse)
        if chosen[:2] != other[:2]:
            raise _wrong(node, "must give the same kind of value either way")
        return chosen._replace(get=lambda scope: (chosen if test(scope) else other).get(scope))

    @_compile.register
    def _compare(self, node: ast.Compare) -> Value:
        operands = [node.left, *node.comparators]
        first, *others = (self._link(*link) for link in zip(operands, node.ops, operands[1:], strict=False))
        for other in others:
            first = _pairwise(first, other, np.logical_and)
        return first

    def _link(self, left_node: ast.expr, operator: ast.cmpop, right_node: ast.expr) -> Value:
        left, right = self.value(left_node), self.value(right_node)
        left, right = self.beside(left_node, left, right), self.beside(right_node, right, left)
        if type(operator) not in COMPARISONS:
            right = self._keys(right) if self._is_map(right) else right
            if right.kind == UNTYPED and not left.is_array:
                return _contains(left, right, negate=isinstance(operator, ast.NotIn))
        elif left[:2] == right[:2] == (UNTYPED, False) and isinstance(operator, ast.Eq | ast.NotEq):
            return _pairwise(left, right, COMPARISONS[type(operator)])
        left = self._plain(left_node, left, *([TEXT] if (left.kind, right.kind) == (UNTYPED, TEXT) else []))
        right = self._plain(right_node, right, left.kind)
        if left.is_single or right.is_single:
            left, right = _as_single(left), _as_single(right)
        if type(operator) in COMPARISONS:
            return _pairwise(left, right, COMPARISONS[type(operator)])
        if not right.is_array and (left.is_array or right.kind != TEXT):
            raise _wrong(right_node, "is no array")
        negate = isinstance(operator, ast.NotIn)
        if left.kind == NUMBER and (left.is_array or self._unshaped):
            return Value(NUMBER, left.is_array, lambda scope: np.isin(left.get(scope), right.get(scope), invert=negate))
        if left.is_array:
            raise _wrong(left_node, "is an array of text; loop over it")
        return Value(NUMBER, False, lambda scope: (left.get(scope) in right.get(scope)) != negate)

    def beside(self, node: ast.expr, value: Value, other: Value) -> Value:
        """A constant that is compared with an enum is that enum's, if it has one of that name."""
        if not other.enum or not isinstance(node, ast.Name | ast.Tuple | ast.List):
            return value
        outer, self._constants = self._constants, {**self._constants, **other.enum}
        value, self._constants = self.value(node), outer
        return value

    @_compile.register
    def _call(self, node: ast.Call) -> Value:
        name = ast.unparse(node.func)
        if name == "matches":
            return self._matches(node)
        if name == "inside":
            return self._inside(node)
        function, reduces = FUNCTIONS[name]
        unshaped = self._unshaped
        values = [self.value(argument) if name == "len" else self.number(argument) for argument in node.args]
        if name in ("min", "max") and len(values) > 1:
            result = values[0]
            for value in values[1:]:
                result = _pairwise(result, value, function)
            return result._replace(is_single=any(value.is_single for value in values))
        if len(values) != 1:
            raise _wrong(node, "needs one argument")
        (value,) = values
        if value.kind == UNTYPED:
            return Value(NUMBER, False, lambda scope: len(_sized(node, value.get(scope))))
        if reduces and not value.is_array and value.kind != TEXT and unshaped == self._unshaped:
            raise _wrong(node.args[0], "is no array")
        is_single = value.is_single and name in ("abs", "min", "max")
        return Value(NUMBER, value.is_array and not reduces, lambda scope: function(value.get(scope)), is_single)

    def _matches(self, node: ast.Call) -> Value:
        text, pattern = (
            self._plain(node.args[0], self.value(node.args[0]), TEXT),
            Pattern(ast.literal_eval(node.args[1])),
        )
        if text.is_array:
            return _array(NUMBER, lambda scope: [pattern.is_in(one, scope.spend) for one in text.get(scope)])
        return Value(NUMBER, False, lambda scope: pattern.is_in(text.get(scope), scope.spend))

    def _inside(self, node: ast.Call) -> Value:
        x, y, corners = self.number(node.args[0]), self.number(node.args[1]), self._corners(node.args[2])
        if x.is_array or y.is_array:
            raise _wrong(node, "takes one point; loop over the array")

        def get(scope: Scope) -> bool:
            point, polygon = (float(x.get(scope)), float(y.get(scope))), corners(scope)
            scope.spend(len(polygon))
            if not np.isfinite(point).all():  # an unknown position is neither inside nor outside
                raise AbsentError
            return polygons.contains(polygon, *point)

        return Value(NUMBER, False, get)

    def _corners(self, node: ast.expr) -> Callable[[Scope], list[polygons.Point]]:
        if isinstance(node, ast.List | ast.Tuple):
            fixed = polygons.written(node)
            return lambda _: fixed
        points = self.value(node)
        if points.kind in (NUMBER, TEXT):
            raise _wrong(node, "is no polygon; write [(x, y), ...], or name an array of points")
        if not points.is_array and points.kind != UNTYPED:
            points = self._field(node, self._unstamped(node, points, "points"), "points")
        points = self._as_array(node, points)
        corner = points._replace(is_array=False, get=lambda scope: scope.names["a corner"])
        x, y = (self._plain(node, self._field(node, corner, axis), NUMBER).get for axis in "xy")

        def read(scope: Scope) -> list[polygons.Point]:
            corners = []
            for point in points.get(scope):
                scope.names["a corner"] = point
                scope.spend(1)
                corners.append((float(x(scope)), float(y(scope))))
            return corners

        return read


def _sized(node: ast.expr, found: Any) -> Any:
    if not isinstance(found, list | dict | str):
        raise _wrong(node, f"needs an array, an object or text, and has {found!r}")
    return found


def _contains(item: Value, container: Value, *, negate: bool) -> Value:
    """In a JSON array, among the keys of an object, or in a text."""

    def get(scope: Scope) -> bool:
        wanted, found = item.get(scope), container.get(scope)
        can_hold = isinstance(found, list) or (isinstance(found, dict | str) and isinstance(wanted, str))
        scope.spend(len(found) // ITEMS_A_STEP if can_hold else 0)
        return (can_hold and wanted in found) != negate

    return Value(NUMBER, False, get)


def _as_single(value: Value) -> Value:
    return value._replace(get=lambda scope: np.asarray(value.get(scope), np.float32))


def _array(kind: str, items: Callable[[Scope], list[Any]]) -> Value:
    return Value(kind, True, (lambda scope: np.array(items(scope))) if kind == NUMBER else items)


def _pairwise(left: Value, right: Value, apply: Callable[[Any, Any], Any]) -> Value:
    def get(scope: Scope) -> Any:
        first, second = left.get(scope), right.get(scope)
        if left.is_array and right.is_array and len(first) != len(second):
            raise AbsentError
        return apply(first, second)

    return Value(NUMBER, left.is_array or right.is_array, get)
