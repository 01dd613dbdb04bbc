"""One entry of a config's `triggers`."""

from dataclasses import replace
from typing import Any, NamedTuple

import yaml

from smart_recorder.core import options
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import absolute_topic
from smart_recorder.triggers.base import Trigger
from smart_recorder.triggers.registry import find_trigger


class TriggerSpec(NamedTuple):
    """`settings` is an instance that never sees a message; `build` gives one to run."""

    type: str
    settings: Trigger

    @classmethod
    def default(cls, type_name: str) -> "TriggerSpec":
        return cls(type_name, find_trigger(type_name)(name=type_name))

    @classmethod
    def from_yaml(cls, node: yaml.Node) -> "TriggerSpec":
        keys = options.entries(node, "a trigger")
        if "type" not in keys:
            raise options.error_at(node, "a trigger needs a 'type'")
        type_name = options.convert(str, keys["type"][1], "'type'")
        try:
            kind = find_trigger(type_name)
        except InputError as error:
            raise options.error_at(keys["type"][1], str(error)) from None
        settings = options.fill(kind, node, f"trigger {type_name}", ignore=["type"])
        settings.name = settings.name or type_name.rpartition(":")[2]
        settings.topic = options.Topic(absolute_topic(settings.topic)) if settings.topic else None
        return cls(type_name, settings)

    def to_yaml(self) -> dict[str, Any]:
        return {"type": self.type, **options.plain(self.settings)}

    def build(self) -> Trigger:
        return replace(self.settings)
