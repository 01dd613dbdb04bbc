"""What can be checked of an expression before the message type is known."""

import ast
import warnings
from collections.abc import Sequence

from smart_recorder.core.errors import InputError
from smart_recorder.triggers.expression import polygons
from smart_recorder.triggers.expression.patterns import Pattern

MAX_LENGTH = 2000
_MAX_DEPTH = 60

# Those of operations.py. They are listed here too, so that reading a config needs no numpy.
FUNCTIONS = ("abs", "sqrt", "isnan", "isfinite", "min", "max", "sum", "any", "all", "len")
_SIGNATURES = {"matches": ("text", "pattern"), "inside": ("x", "y", "polygon")}
OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_ALLOWED = (
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.UAdd, ast.BinOp, ast.Compare, ast.In, ast.NotIn),
    *(ast.Constant, ast.Name, ast.Load, ast.Store, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List),
    *(ast.Call, ast.GeneratorExp, ast.ListComp, ast.comprehension, ast.IfExp),
    *OPERATORS,
)


def parse(text: str, key: str = "when", names: Sequence[str] = ("msg", "prev")) -> ast.expr:
    """The expression of a config's `key`, which must use one of the `names`, if there are any."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"'{key}' has {len(text)} characters; the limit is {MAX_LENGTH}")
    text = " ".join(text.splitlines()).strip()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the backslashes in a pattern
            tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        raise InputError(f"'{key}' is not an expression ({getattr(error, 'msg', 'too deep')}): {text!r}") from None

    def check(node: ast.AST, enclosing: ast.expr, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise InputError(f"'{key}' is nested more than {_MAX_DEPTH} deep")
        enclosing = node if isinstance(node, ast.expr) else enclosing
        if problem := _problem(node):
            raise InputError(f"'{key}' cannot use {ast.get_source_segment(text, enclosing)!r}: {problem}")
        for child in ast.iter_child_nodes(node):
            check(child, enclosing, depth + 1)

    check(tree, tree, 0)
    if names and names_in(tree).isdisjoint(names):
        raise InputError(f"'{key}' does not use the message; fields are written as {names[0]}.NAME: {text!r}")
    return tree


def names_in(tree: ast.expr) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _call_problem(node: ast.Call) -> str:
    name = node.func.id if isinstance(node.func, ast.Name) else ""
    if name not in _SIGNATURES:
        return "" if name in FUNCTIONS else f"the functions are {', '.join([*FUNCTIONS, *_SIGNATURES])}"
    if len(node.args) != len(_SIGNATURES[name]):
        return f"write {name}({', '.join(_SIGNATURES[name])})"
    last = node.args[-1]
    try:
        if name == "matches":
            if not (isinstance(last, ast.Constant) and isinstance(last.value, str)):
                return "the pattern must be text in quotes"
            Pattern(last.value)
        elif isinstance(last, ast.List | ast.Tuple):
            polygons.written(last)
    except InputError as error:
        return str(error)
    return ""


def _problem(node: ast.AST) -> str:
    if not isinstance(node, _ALLOWED):
        return f"there is no {type(node).__name__}"
    if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
        return "no field starts with an underscore"
    if isinstance(node, ast.Constant) and not isinstance(node.value, int | float | str):
        return "a value is a number or text"
    if isinstance(node, ast.Call):
        return _call_problem(node)
    if isinstance(node, ast.comprehension) and (not isinstance(node.target, ast.Name) or node.is_async):
        return "a loop takes one name"
    return ""
