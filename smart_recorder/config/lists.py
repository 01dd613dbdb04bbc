"""The lists of a config, read as people type them."""

import os.path
import re
import shlex
from pathlib import Path
from typing import Annotated

import yaml

from smart_recorder.core import options
from smart_recorder.core.options import ReadBy, error_at

_MAX_CPU = 8191
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_SYNTAX = re.compile(r"[|&;<>`$]")


def _read_cpus(node: yaml.Node, what: str) -> list[int]:
    cpus: list[int] = []
    for item in options.items(node, what):
        for word in options.words(options.bare_text(item, what)):
            found = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", word)
            if not found or not int(found[1]) <= int(found[2] or found[1]) <= _MAX_CPU:
                raise error_at(item, f"{what} has {word!r}, but must list CPUs, such as [0, 1] or 0-3")
            cpus += range(int(found[1]), int(found[2] or found[1]) + 1)
    return cpus


def _read_paths(node: yaml.Node, what: str) -> list[str]:
    paths = []
    for item in options.items(node, what):
        text = options.convert(str, item, what)
        if _exists(text, item):
            paths.append(text)
        elif all(_exists(word, item) for word in options.words(text)):
            paths += options.words(text)
        else:
            paths += options.comma_separated(text)
    return paths


def _read_command(node: yaml.Node, what: str) -> list[str]:
    """No error quotes the command, which may hold a password."""
    options.check_not_nothing(node, what)
    items = options.items(node, what)
    words = ["{clip}" if _is_bare_placeholder(item) else options.convert(str, item, what) for item in items]
    if not words or _exists(words[0], node):  # a program's path may have spaces in it
        return words if any(words) else []
    line, *arguments = words
    if _SHELL_SYNTAX.search(_QUOTED.sub("", line)):
        raise error_at(node, f"""{what} is run with no shell; write [sh, -c, 'COMMAND "$0"', "{{clip}}"] to use one""")
    try:
        command = shlex.split(line)
    except ValueError as error:
        raise error_at(node, f"{what} cannot be split into words ({error}); write it as a list") from None
    if command and "," in command[0]:
        raise error_at(node, f'{what} has commas but no brackets; write a list such as [rsync, -a, "{{clip}}", /mnt]')
    if command and re.match(r"\w+=", command[0]):
        raise error_at(node, f"{what} starts with a variable; put the program env before it")
    return [os.path.expanduser(word) for word in command] + arguments  # noqa: PTH111 - Path drops a last slash


def _is_bare_placeholder(node: yaml.Node) -> bool:
    """Without quotes, YAML takes {clip} for a mapping."""
    return isinstance(node, yaml.MappingNode) and [key.value for key, _ in node.value] == ["clip"]


def _exists(path: str, node: yaml.Node) -> bool:
    """Paths are relative to the file that holds the node."""
    folder = Path(node.start_mark.name).parent if node.start_mark else Path()
    return os.path.exists(folder / os.path.expanduser(path))  # noqa: PTH110, PTH111 - these raise on no text


CpuList = Annotated[tuple[int, ...], ReadBy(_read_cpus)]
Paths = Annotated[tuple[str, ...], ReadBy(_read_paths)]
Command = Annotated[tuple[str, ...], ReadBy(_read_command)]
