"""Globs of topics in a config, read as people type them."""

import re
from typing import Annotated

import yaml

from smart_recorder.core import options
from smart_recorder.core.options import ReadBy, error_at

_PATTERN_WORD = re.compile(r"(?:\[[^\[\]]*\]|[^\s,;])+")  # a comma within [] belongs to the glob
_GLOB = re.compile(r"(?:[\w/*?.@-]|\[!?[\w,-]+\])+")
_REGULAR_EXPRESSION = re.compile(r"\.[*?]|[\^$()|\\+{}]")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"


def read_patterns(node: yaml.Node, what: str) -> list[str]:
    patterns = []
    for item in options.items(node, what):
        for word in _PATTERN_WORD.findall(options.bare_text(item, what)):
            pattern = word.strip(_QUOTES)
            if fix := _pattern_mistake(pattern):
                raise error_at(item, f"{what} has {word!r}, which can match no topic; {fix}")
            patterns.append(pattern)
    return patterns


def _pattern_mistake(pattern: str) -> str:
    if _REGULAR_EXPRESSION.search(pattern):
        return "write a glob such as /camera/*, not a regular expression"
    if pattern.startswith("-"):
        return "put a space after each dash of a list, and line the dashes up"
    if ":" in pattern:
        return "put each key on a line of its own, with a space after the colon"
    if not _GLOB.fullmatch(pattern) or "//" in pattern or pattern.startswith(".") or pattern.endswith("."):
        return "write a name such as /odom or a glob such as /camera/*"
    if pattern.endswith("/"):
        return f"write {pattern}* for the topics under it, or leave out the last slash for one topic"
    return ""


def _read_kept(node: yaml.Node, what: str) -> list[str]:
    """As names of topics, `all` and `true` would match nothing, and the clip would lose what they ask for."""
    patterns = read_patterns(node, what)
    word = patterns[0].lower() if len(patterns) == 1 else ""
    if (keeps_all := (options.BOOLEANS | {"all": True, "none": False}).get(word)) is None:
        return patterns
    return ["*"] if keeps_all else []


Patterns = Annotated[tuple[str, ...], ReadBy(read_patterns)]
KeptPatterns = Annotated[tuple[str, ...], ReadBy(_read_kept)]
