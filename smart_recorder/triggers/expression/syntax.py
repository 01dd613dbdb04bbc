"""What can be checked of an expression before the message type is known."""

import ast

from smart_recorder.core.errors import InputError

MAX_LENGTH = 2000
_MAX_DEPTH = 60

# Those of operations.py. They are listed here too, so that reading a config needs no numpy.
FUNCTIONS = ("abs", "sqrt", "isnan", "isfinite", "min", "max", "sum", "any", "all", "len")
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


def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"'when' has {len(text)} characters; the limit is {MAX_LENGTH}")
    text = " ".join(text.splitlines()).strip()
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        raise InputError(f"'when' is not an expression ({getattr(error, 'msg', 'too deep')}): {text!r}") from None
    _check(text, tree, tree, 0)
    if not any(isinstance(node, ast.Name) and node.id in ("msg", "prev") for node in ast.walk(tree)):
        raise InputError(f"'when' does not use the message; fields are written as msg.NAME: {text!r}")
    return tree


def _check(text: str, node: ast.AST, enclosing: ast.expr, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise InputError(f"'when' is nested more than {_MAX_DEPTH} deep")
    enclosing = node if isinstance(node, ast.expr) else enclosing
    if problem := _problem(node):
        raise InputError(f"'when' cannot use {ast.get_source_segment(text, enclosing)!r}: {problem}")
    for child in ast.iter_child_nodes(node):
        _check(text, child, enclosing, depth + 1)


def _problem(node: ast.AST) -> str:
    if not isinstance(node, _ALLOWED):
        return f"there is no {type(node).__name__}"
    if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
        return "no field starts with an underscore"
    if isinstance(node, ast.Constant) and not isinstance(node.value, int | float | str):
        return "a value is a number or text"
    if isinstance(node, ast.Call) and not (isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS):
        return f"the functions are {', '.join(FUNCTIONS)}"
    if isinstance(node, ast.comprehension) and (not isinstance(node.target, ast.Name) or node.is_async):
        return "a loop takes one name"
    return ""
