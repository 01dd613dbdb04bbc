"""Compares how two recordings describe their topics."""

import re
from collections import defaultdict
from collections.abc import Iterable

from smart_recorder.core.model import Channel
from smart_recorder.core.type_names import PLACEHOLDER_FIELD
from smart_recorder.messages.video.lossy import Lossy, lossy_topics

_SEPARATOR = re.compile(r"^=+\s*\nMSG:.*$", re.MULTILINE)
_FIELD = re.compile(r"^[ \t]*(?:\w+/)*(\w\S*)[ \t]+(\w+)\b(?![ \t]*=)", re.MULTILINE)


def description_difference(a: Iterable[Channel], b: Iterable[Channel]) -> str:
    """The first topic that both have, but whose bytes would be decoded differently. Empty if there is none."""
    left, right = _describe(a), _describe(b)
    for topic, aspect in sorted(left.keys() & right.keys(), key=lambda key: (key[0], key[1] != "type", key[1])):
        in_a, in_b = left[topic, aspect], right[topic, aspect]
        if in_a != in_b and aspect.endswith("definition"):
            return f"{topic}: the message definitions differ"
        if in_a != in_b:
            return f"{topic}: the {aspect} is {', '.join(sorted(in_a))} in A and {', '.join(sorted(in_b))} in B"
    return ""


def lossy_differences(a: Iterable[Channel], b: Iterable[Channel]) -> list[tuple[str, Lossy, str]]:
    """Each topic of lossy video that only one side has, with how it was made, and A or B."""
    left, right = lossy_topics(a), lossy_topics(b)
    both = left | right
    return [(topic, both[topic], "A" if topic in left else "B") for topic in sorted(left.keys() ^ right.keys())]


def _describe(channels: Iterable[Channel]) -> dict[tuple[str, str], set[str]]:
    """By topic and aspect. Older bags store no hash or definition, and what is unknown is left out."""
    found = defaultdict(set)
    for channel in channels:
        found[channel.topic, "type"].add(channel.canonical_type)
        found[channel.topic, "serialization"].add(channel.serialization)
        if channel.type_hash:
            found[channel.topic, "type hash"].add(channel.type_hash)
        if channel.definition:
            found[channel.topic, f"{channel.definition_encoding} definition"].add(_fields(channel))
    return found


def _fields(channel: Channel) -> str:
    """Writers differ in comments, defaults, package prefixes and the order of nested types. Decoding does not."""
    if channel.definition_encoding != "ros2msg":
        return " ".join(channel.definition.split())
    own, *nested = (
        [field for field in _FIELD.findall(section) if field[1] != PLACEHOLDER_FIELD]
        for section in _SEPARATOR.split(channel.definition)
    )
    return repr((own, sorted({tuple(fields) for fields in nested})))
