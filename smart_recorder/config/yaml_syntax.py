"""Refuses the parts of YAML that would drop or change what was typed, and writes YAML that has none of them."""

import re
from typing import Any

import yaml

from smart_recorder.core.errors import InputError
from smart_recorder.core.options import NOTHING_WORDS

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f]")
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|seq|map)")


def compose(content: bytes, name: str) -> yaml.Node | None:
    """The nodes' marks hold the name, and the text around them."""
    loader = yaml.SafeLoader(content)
    loader.name = name
    return loader.get_single_node()


def check_as_typed(content: bytes, name: str) -> None:
    events = [event for event in yaml.parse(content, yaml.SafeLoader) if isinstance(event, yaml.NodeEvent)]
    if not any(getattr(event, "value", True) for event in events):
        raise InputError(
            f"{name} is empty, as after a failed copy or while it is saved; write {{}} to get the defaults"
        )
    aliases = {event.anchor for event in events if isinstance(event, yaml.AliasEvent)}
    for event in events:
        if mistake := _mistake(event, aliases):
            raise InputError(f"{name}, line {event.start_mark.line + 1 if event.start_mark else '?'}: {mistake}")


def _mistake(event: Any, aliases: set[str | None]) -> str:
    """It quotes nothing, since the value may be a password."""
    if (tag := getattr(event, "tag", None)) and not _STANDARD_TAG.fullmatch(tag):
        return (
            "YAML drops a word that starts with '!'; in a condition write 'not', and put other text in quotes "
            "(a pattern cannot be negated)"
        )
    if isinstance(event, yaml.ScalarEvent) and event.anchor and event.anchor not in aliases:
        return "YAML drops a word that starts with '&'; put the value in quotes"
    if isinstance(event, yaml.ScalarEvent) and event.style == '"' and _CONTROL_CHARACTER.search(event.value):
        return "in double quotes, YAML takes a backslash and a letter for a control character; use single quotes"
    return ""


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if text.lower() in NOTHING_WORDS else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
