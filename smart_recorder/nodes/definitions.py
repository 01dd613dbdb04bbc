"""Finds the class and the definition of an installed message type."""

import importlib
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from smart_recorder.messages.definitions import join_definition
from smart_recorder.messages.interface_files import ament_prefixes

_IDL_NAMES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}


@cache
def message_class(type_name: str) -> Any:
    """Raises ImportError if the type's package is not installed."""
    try:
        package, kind, name = type_name.split("/")
        module = importlib.import_module(f"{package}.{kind}")
        if not hasattr(module, name):  # a part of a service or action, such as Fibonacci_FeedbackMessage
            module = sys.modules[getattr(module, name.partition("_")[0]).__module__]
        found = getattr(module, name)
        type(found).__import_type_support__()
    except Exception as error:
        raise ImportError(f"the type {type_name} is not installed") from error
    return found


@cache
def definition(type_name: str) -> str:
    return join_definition(type_name, _parts)


def _parts(type_name: str) -> tuple[str, list[str]]:
    kind = message_class(type_name)
    items = (getattr(slot, "value_type", slot) for slot in kind.SLOT_TYPES)
    used = ["/".join(item.namespaced_name()) for item in items if hasattr(item, "namespaced_name")]
    prefixes = [*Path(sys.modules[kind.__module__].__file__ or "").parents, Path(sys.prefix), *ament_prefixes()]
    for path in (prefix / "share" / f"{type_name}.msg" for prefix in prefixes):
        if path.exists():
            return path.read_text(encoding="utf-8", errors="replace"), used
    # Types written in IDL, and the parts of actions, have no .msg file.
    return "".join(f"{_msg_spelling(idl)} {name}\n" for name, idl in kind.get_fields_and_field_types().items()), used


def _msg_spelling(idl: str) -> str:
    if found := re.fullmatch(r"sequence<(.+?)(?:, (\d+))?>", idl):
        return f"{_msg_spelling(found[1])}[{f'<={found[2]}' if found[2] else ''}]"
    if found := re.fullmatch(r"(.+)(\[\d+\])", idl):
        return _msg_spelling(found[1]) + found[2]
    return _IDL_NAMES.get(idl) or re.sub(r"<(\d+)>", r"<=\1", idl)
