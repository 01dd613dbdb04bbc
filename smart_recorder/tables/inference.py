"""Finds the fields of JSON messages that have no schema."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from smart_recorder.core.model import Channel, Message
from smart_recorder.messages.definitions import MessageType

MAX_KEYS = 1000  # with more, the keys are probably data
_MAX_DEPTH = 16
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


def with_inferred_schema(channel: Channel, messages: Iterable[Message]) -> Channel:
    """Every one of the messages fits the schema. A key whose values differ in kind may have any value."""
    root: dict[str, Any] = {}
    keys = 0

    def widen(schema: dict[str, Any], value: Any, depth: int) -> None:
        nonlocal keys
        if value is None:
            return
        kind = _TYPES.get(type(value), "object")
        if depth > _MAX_DEPTH or (kind == "integer" and not -(2**63) <= value < 2**63):
            kind = "any"
        if (known := schema.setdefault("type", kind)) != kind:
            schema["type"] = "number" if {known, kind} == {"integer", "number"} else "any"
        elif kind == "array":
            for item in value:
                widen(schema.setdefault("items", {}), item, depth + 1)
        elif kind == "object":
            properties = schema.setdefault("properties", {})
            for key, item in dict.items(value):
                keys += key not in properties
                widen(properties.setdefault(key, {}), item, depth + 1)

    message_type = MessageType(channel)
    for message in messages:
        with suppress(ValueError):  # it is reported when its row is made
            widen(root, message_type.decode(message.data), 0)
        if keys > MAX_KEYS:
            return channel
    return replace(channel, definition=json.dumps(root), definition_encoding="jsonschema")
