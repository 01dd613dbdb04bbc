"""Turns what a node's get_type_description service answers into a ros2msg definition."""

import re
from collections.abc import Iterable
from typing import Any

from smart_recorder.messages.definitions import join_definition, short_name

# The ids of type_description_interfaces/FieldType. Each kind of array adds a multiple of 48 to its items' id.
_IDS_PER_KIND = 48
_NESTED = 1
_PLAIN = {2: "int8", 3: "uint8", 4: "int16", 5: "uint16", 6: "int32", 7: "uint32", 8: "int64", 9: "uint64"}
_PLAIN |= {10: "float32", 11: "float64", 13: "char", 15: "bool", 16: "byte", 17: "string", 18: "wstring"}
_BOUNDED = {21: "string", 22: "wstring"}

_IDL_NAMES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte", "short": "int16"}
_IDL_NAMES |= {"long": "int32", "long long": "int64"}
_IDL_NAMES |= {"unsigned short": "uint16", "unsigned long": "uint32", "unsigned long long": "uint64"}
_IDL_CONSTANT = re.compile(r'^\s*const\s+([\w ]+?)\s+([A-Z]\w*)\s*=\s*(-?[\d.]+|TRUE|FALSE|"[^"\\#\n]*")\s*;', re.M)


def definition_from(description: Any, sources: Iterable[Any]) -> str:
    """Takes a TypeDescription and its TypeSources. Raises ValueError if they cannot be written as .msg files."""
    root = description.type_description
    fields = {item.type_name: item.fields for item in (root, *description.referenced_type_descriptions)}
    texts = {(source.type_name, source.encoding): source.raw_file_contents for source in sources}

    def parts(type_name: str) -> tuple[str, list[str]]:
        if type_name not in fields:
            raise ValueError(f"the description lacks {type_name}")
        used = [field.type.nested_type_name for field in fields[type_name] if field.type.nested_type_name]
        if text := texts.get((type_name, "msg")):  # only the source has the constants and comments
            return text, used
        lines = idl_constants(texts.get((type_name, "idl"), ""), type_name)
        lines += [f"{_spelling(field.type)} {field.name}" for field in fields[type_name]]
        return "\n".join(lines), used

    return join_definition(root.type_name, parts)


def _spelling(field_type: Any) -> str:
    kind, item = divmod(int(field_type.type_id), _IDS_PER_KIND)
    suffixes = ["", f"[{field_type.capacity}]", f"[<={field_type.capacity}]", "[]"]
    if kind >= len(suffixes) or item not in (_NESTED, *_PLAIN, *_BOUNDED):
        raise ValueError(f"a .msg file cannot hold a field of type {field_type.type_id}")
    if item == _NESTED:
        return short_name(field_type.nested_type_name) + suffixes[kind]
    return (_PLAIN.get(item) or f"{_BOUNDED[item]}<={field_type.string_capacity}") + suffixes[kind]


def idl_constants(source: str, type_name: str) -> list[str]:
    name = re.escape(type_name.rpartition("/")[2])
    module = re.search(rf"(?s)module\s+{name}_Constants\s*{{(.*?)}}\s*;", source)
    lines = []
    for idl_type, constant, value in _IDL_CONSTANT.findall(module[1] if module else ""):
        if (kind := _IDL_NAMES.get(idl_type, idl_type)) in _PLAIN.values():
            lines.append(f"{kind} {constant}=" + (value.lower() if kind == "bool" else value.strip('"')))
    return lines
