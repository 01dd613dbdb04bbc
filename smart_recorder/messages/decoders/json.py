"""Decodes JSON messages. A JSON schema, if there is one, says which fields they have."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from smart_recorder.core.errors import InputError
from smart_recorder.messages.decoders.base import (
    ANY,
    MAX_DEPTH,
    MAX_FIELDS,
    Decoder,
    Field,
    Node,
    Schema,
    base,
    check_limit,
    innermost_first,
    nested_type,
    read_any_field,
)

_PRIMITIVES = {"number": "float64", "integer": "int64", "boolean": "bool", "string": "string"}
_CLASSES = {"float64": (int, float), "int64": (int, float), "bool": (bool,), "string": (str,)}


class JsonObject(dict[str, Any]):
    """Its keys are attributes too, even those such as `values` that name a method of dict."""

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in self and not name.startswith("__") else super().__getattribute__(name)


@read_any_field.register
def _read_field(message: JsonObject, name: str) -> Any:
    return dict.get(message, name)


@read_any_field.register(list)
@read_any_field.register(str)
@read_any_field.register(int)
@read_any_field.register(float)
def _read_no_field(message: object, name: str) -> None:
    """In JSON, any value may stand where an object is expected."""


def keys_in(message: Any) -> Iterator[str]:
    """At any depth."""
    pending = [message]
    while pending:
        if isinstance(value := pending.pop(), dict):
            yield from value
            pending += dict.values(value)
        elif isinstance(value, list):
            pending += value


def load(_: str, schema: Schema) -> Decoder:
    try:
        document = json.loads(schema.text.removeprefix("\ufeff").strip() or "{}")
    except ValueError as error:
        raise InputError(f"it is not JSON ({error})") from None
    except RecursionError:
        raise InputError(f"it has more than {MAX_DEPTH} levels of nesting, which is the limit") from None
    if not isinstance(document, dict | bool):
        raise InputError("it is not a JSON schema")
    return _JsonDecoder(schema.name or "the JSON message", document)


class _JsonDecoder(Decoder):
    is_typed = False

    def __init__(self, name: str, document: Any) -> None:
        super().__init__(name)
        self._document = document
        root = self._follow(document)
        self._schemas = {name: root}
        self._names = {id(root): name}
        self._fields = 0
        innermost_first([name], self._add, may_recur=True)

    def _follow(self, schema: Any) -> dict[str, Any]:
        """Past references within the document, and past choices between one schema and null."""
        for _ in range(MAX_DEPTH):
            if not isinstance(schema, dict):
                return {}
            choices = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
            choices = [one for one in choices if one != {"type": "null"}] if isinstance(choices, list) else []
            if isinstance(reference := schema.get("$ref"), str) and reference.partition("/")[0] == "#":
                schema = self._document
                for step in reference.split("/")[1:]:
                    key = unquote(step).replace("~1", "/").replace("~0", "~")
                    schema = schema.get(key) if isinstance(schema, dict) else None
            elif len(choices) == 1 and "properties" not in schema:
                schema = choices[0]
            else:
                return schema
        raise InputError(f"it has a reference to itself, or more than {MAX_DEPTH} in a row, which is the limit")

    def _add(self, owner: str) -> list[str]:
        """Returns the types that `owner` uses."""
        schema, fields = self._schemas[owner], self.types.setdefault(owner, {})
        properties = _properties(schema)
        has_others = schema.get("additionalProperties") or schema.keys() & {"patternProperties", "$ref"}
        if not properties or has_others or schema.keys() & {"allOf", "anyOf", "oneOf", "if"}:
            self.open_types.add(owner)
        self._fields += len(properties)
        check_limit(self._fields, MAX_FIELDS, "fields")
        for key, described in properties.items():
            fields[key] = self._field(self._follow(described), f"{owner[-200:]}.{key}")
        return [used for field in fields.values() if (used := nested_type(field))]

    def _field(self, schema: dict[str, Any], place: str, *, is_item: bool = False) -> Field:
        kind = schema.get("type", "object")
        if isinstance(kind, list) and len(kinds := [one for one in kind if one != "null"]) == 1:
            kind = kinds[0]
        if kind == "array" and not is_item:
            return Node.SEQUENCE, (self._field(self._follow(schema.get("items")), place, is_item=True), 0)
        if kind == "object" and _properties(schema):
            if id(schema) not in self._names:
                name = self._names[id(schema)] = f"{place}#{len(self._names)}" if place in self._schemas else place
                self._schemas[name] = schema
            return Node.NAME, self._names[id(schema)]
        if isinstance(values := schema.get("enum"), list) and id(values) not in self._names:
            self._names[id(values)] = place
            self.constants |= {value: value for value in values if isinstance(value, str) and value.isupper()}
        return base(_PRIMITIVES[kind]) if isinstance(kind, str) and kind in _PRIMITIVES else ANY

    def decode(self, data: bytes) -> Any:
        try:
            message = json.loads(bytes(data).rstrip(b"\0"), object_pairs_hook=JsonObject)
        except (ValueError, RecursionError):
            raise ValueError("it is not JSON, or is nested too deeply") from None
        if message is None:
            raise ValueError("it is null")
        return message

    def fits(self, data: bytes) -> bool:
        """Only the types of the declared fields are checked, and that the required ones are there."""
        try:
            return self._matches(self.decode(data), (Node.NAME, self.name) if self.types[self.name] else ANY)
        except (ValueError, RecursionError):
            return False

    def _matches(self, value: Any, field: Field) -> bool:
        kind, detail = field
        if value is None or field == ANY:
            return True
        if kind == Node.BASE:
            return type(value) in _CLASSES[detail[0]]
        if kind == Node.SEQUENCE:
            return isinstance(value, list) and all(self._matches(item, detail[0]) for item in value)
        required = self._schemas[detail].get("required")
        return (
            isinstance(value, dict)
            and all(str(key) in value for key in (required if isinstance(required, list) else ()))
            and all(self._matches(item, self.types[detail].get(key, ANY)) for key, item in dict.items(value))
        )


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    return properties if isinstance(properties := schema.get("properties"), dict) else {}
