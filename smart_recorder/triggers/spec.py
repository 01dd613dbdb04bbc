"""One entry of a config's `triggers`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import yaml

from smart_recorder.core import options
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import RelativeName
from smart_recorder.triggers.base import MultiTopicTrigger, Trigger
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
        settings.topic = _as_topic(settings.topic) if settings.topic else None
        if isinstance(settings, MultiTopicTrigger) and settings.inputs:
            settings.inputs = {name: _as_topic(topic) for name, topic in settings.inputs.items()}
        return cls(type_name, settings)

    def to_yaml(self) -> dict[str, Any]:
        return {"type": self.type, **options.plain(self.settings)}

    def with_topics(self, resolve: Callable[[str], options.Topic]) -> "TriggerSpec":
        """Resolves `topic`, `inputs`, and the relative names in any other key of a user's own class."""

        def resolved(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(resolved, value))
            return resolve(value) if isinstance(value, RelativeName) else value

        keys = options.option_names(self.settings).values()
        values = {key.name: resolved(getattr(self.settings, key.name)) for key in keys}
        values["topic"] = self.settings.topic and resolve(self.settings.topic)
        if isinstance(self.settings, MultiTopicTrigger) and self.settings.inputs:
            values["inputs"] = {name: resolve(topic) for name, topic in self.settings.inputs.items()}
        return self._replace(settings=replace(self.settings, **values))

    def with_kept(self, resolve: Callable[[str], str]) -> "TriggerSpec":
        """Resolves the patterns of `keep`."""
        if not (kept := self.settings.keep):
            return self
        return self._replace(settings=replace(self.settings, keep=tuple(map(resolve, kept))))

    def build(self) -> Trigger:
        return replace(self.settings)


def _as_topic(name: str) -> options.Topic:
    """A user's own class may give its topic as plain text."""
    return options.Topic(name) if name.startswith(("/", "*")) else options.relative_topic(name)
