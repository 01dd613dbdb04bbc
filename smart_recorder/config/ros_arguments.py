"""Reads what follows --ros-args. The launchers need it before any node exists, and they do not load rclpy."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import nearest
from smart_recorder.core.topics import ABSOLUTE_NAME, ESSENTIAL_TOPICS, NAMESPACE, robot_namespace

PARAMETERS = ("config", "output", "spool_dir", "use_sim_time")

_RULE = re.compile(r"(?:(?P<node>\w+):(?!=|//))?(?P<name>.+?):=(?P<value>.*)", re.DOTALL)
_SCHEME = re.compile(r"^ros(topic|service)://")
_FLAGS = {"-r": "--remap", "-p": "--param"} | {flag: flag for flag in ("--remap", "--param", "--params-file")}
_NODE_NAME_RULES = ("__node", "__name")
_WILDCARDS = {"*": r"/\w+", "**": r"(/\w+)*"}
_MAX_DEPTH = 20


class _Rule(NamedTuple):
    node: str | None
    name: str
    value: str


class RosArguments:
    """`namespace` is the robot's, or None if the arguments name none."""

    def __init__(self, words: Sequence[str]) -> None:
        self._options = list(_options(words))
        self._rules = [_rule(text) for flag, text in self._options if flag == "--remap"]
        namespaces = sorted({robot_namespace(rule.value) for rule in self._rules if rule.name == "__ns"})
        if len(namespaces) > 1:
            raise InputError(f"two namespaces are given, {namespaces[0] or '/'} and {namespaces[1]}; keep one")
        self.namespace = namespaces[0] if namespaces else None

    def remaps(self, *nodes: str) -> dict[str, str]:
        """The rules for these nodes, with absolute names. A relative name is in the robot's namespace."""
        namespace = self.namespace or ""
        essential = [namespace + topic for topic in ESSENTIAL_TOPICS]
        remaps: dict[str, str] = {}
        for rule in self._rules:
            if rule.name in ("__ns", *_NODE_NAME_RULES) or rule.node not in (None, *nodes):
                continue
            name = _SCHEME.sub("", rule.name)
            source, target = (_expand(text, namespace, rule.node or nodes[0]) for text in (name, rule.value))
            if not ABSOLUTE_NAME.fullmatch(source) or not ABSOLUTE_NAME.fullmatch(target):
                raise InputError(f"the remap {rule.name}:={rule.value} needs a name such as /odom on each side")
            # ROS also tries a relative name in the node's own namespace.
            if source in essential or f"{namespace}{NAMESPACE}/{name}" in essential:
                raise InputError(
                    f"{rule.name} cannot be remapped, since recordings are read by that name; "
                    "use --namespace to keep robots apart"
                )
            remaps.setdefault(source, target)
        return remaps

    def parameters(self, *nodes: str) -> dict[str, str]:
        """Ours, as text. They hold for the whole recording, so one that is set for any of these nodes counts."""
        values, _ = self._given(nodes)
        ours = {name: values[name] for name in PARAMETERS if name in values}
        for name, value in ours.items():
            if not isinstance(value, str):
                raise InputError(f"the parameter {name} must be a single value, not a list or mapping")
        return ours

    def unused_parameters(self, nodes: Sequence[str], config_keys: Collection[str]) -> list[str]:
        """A sentence for each that seems meant for us. Others pass in silence, as a launch gives some to all nodes."""
        values, elsewhere = self._given(nodes)
        node = f"{self.namespace or ''}{NAMESPACE}/{nodes[0]}"
        causes = {name: f"it is set for another node than {node}" for name in PARAMETERS if name in elsewhere}
        for name in values:
            if name in PARAMETERS:
                causes.pop(name, None)
            elif name.partition(".")[0] in config_keys:
                causes[name] = "set it in the config"
            elif near := nearest(name, PARAMETERS):
                causes[name] = f"the nearest is '{near}'"
        return [f"the parameter '{name}' is not used; {cause}" for name, cause in causes.items()]

    def _given(self, nodes: Sequence[str]) -> tuple[dict[str, Any], set[str]]:
        """Every parameter for these nodes, and the names of those for other nodes of smart_recorder."""
        names = [*nodes, *(rule.value for rule in self._rules if rule.name in _NODE_NAME_RULES)]
        robot = self.namespace or ""
        group = robot + NAMESPACE
        paths = [group, *(f"{namespace}/{name}" for namespace in (group, robot) for name in names)]
        values: dict[str, Any] = {}
        elsewhere: set[str] = set()
        for flag, text in self._options:
            if flag == "--params-file":
                for pattern, section in _read_sections(Path(text)):
                    if any(re.fullmatch(pattern, path) for path in paths):
                        values |= section
                    elif NAMESPACE in pattern:
                        elsewhere.update(section)
            elif flag == "--param" and (rule := _rule(text)).node in (None, *names):
                is_ours = rule.name in PARAMETERS
                values[rule.name] = _parse(rule.value, f"the parameter {rule.name}") if is_ours else rule.value
        return values, elsewhere


def namespace_arguments(namespace: str) -> list[str]:
    return ["--ros-args", "-r", f"__ns:={robot_namespace(namespace)}{NAMESPACE}", "--"]


def parameter_arguments(values: Mapping[str, str]) -> list[str]:
    """The quotes keep a path from being read as YAML. ROS takes only UTF-8, so any other byte shows as `?`."""
    texts = {name: value.encode(errors="replace").decode() for name, value in values.items()}
    rules = (f"{name}:={json.dumps(text, ensure_ascii=False)}" for name, text in texts.items())
    return ["--ros-args", *(word for rule in rules for word in ("-p", rule)), "--"]


def group_arguments(configurations: Mapping[str, Any]) -> list[str]:
    """What launch_ros gives a node after PushRosNamespace, SetParameter, SetParametersFromFile and SetRemap."""
    words = ["--ros-args"]
    if namespace := configurations.get("ros_namespace"):
        words += ["-r", f"__ns:={namespace}"]
    for entry in configurations.get("global_params", ()):
        words += ["-p", f"{entry[0]}:={entry[1]}"] if isinstance(entry, tuple) else ["--params-file", str(entry)]
    for source, target in configurations.get("ros_remaps", ()):
        words += ["-r", f"{source}:={target}"]
    return words


def _options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Those that concern us, each with its value. rcl checks the others."""
    remaining = iter(words)
    for word in remaining:
        if word in _FLAGS:
            if (value := next(remaining, None)) is None:
                raise InputError(f"{word} needs a value")
            yield _FLAGS[word], value
        elif word == "--log-level":
            next(remaining, None)
        elif word.partition("=")[0] == "--namespace":
            raise InputError("put --namespace before --ros-args")
        elif ":=" in word:
            raise InputError(f"put -r before {word} for a remap, or -p for a parameter, after --ros-args")


def _rule(text: str) -> _Rule:
    if not (found := _RULE.fullmatch(text)):
        raise InputError(f"the ROS argument {text!r} must have the form name:=value")
    return _Rule(*found.groups())


def _expand(name: str, namespace: str, node: str) -> str:
    if name.startswith("~"):
        return f"{namespace}{NAMESPACE}/{node}{name[1:]}"
    return name if name.startswith("/") else f"{namespace}/{name}"


def _parse(content: str | bytes, what: str) -> Any:
    """Every value stays text, so that a folder may be named 2024 or 010."""
    try:
        return yaml.load(content, yaml.BaseLoader) or ""
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{what} is not valid YAML: {' '.join(str(error).split())}") from None


def _read_sections(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    return _sections(_parse(files.read_small(path, "the parameter file"), str(path)), "", path)


def _sections(tree: Any, pattern: str, path: Path, depth: int = 0) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each `ros__parameters`, with a regular expression for the nodes that it is for."""
    if not isinstance(tree, dict) or depth > _MAX_DEPTH:
        raise InputError(
            f"{path} is not a ROS parameter file, which has its values under a node's name and ros__parameters; "
            "give a config of smart_recorder with --config"
        )
    for key, value in tree.items():
        if key == "ros__parameters" and isinstance(value, dict):
            yield pattern, value
        else:
            parts = (_WILDCARDS.get(part, f"/{re.escape(part)}") for part in key.split("/") if part)
            yield from _sections(value, pattern + "".join(parts), path, depth + 1)
