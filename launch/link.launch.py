"""One end of a link: ros2 launch smart_recorder link.launch.py role:=send topics:=/points,/imu"""

import os
from typing import Any

from launch import LaunchContext, LaunchDescription

from smart_recorder.nodes.launch.actions import NAMESPACE_ARGUMENT, flags, lone_node, push_namespace
from smart_recorder.nodes.launch.scope import Scope, describe

_OPTIONS = {
    "config": "A config file, whose `link` keys these arguments replace",
    "topics": "To send: names or glob patterns, with commas between them",
    "codec": "none, zstd, fast or best",
    "window": "Seconds",
    "max_rate": "Bytes a second",
    "prefix": "To put before each topic that is received",
}


def _nodes(_: LaunchContext, scope: Scope) -> list[Any]:
    push_namespace(scope)
    role = scope.configurations["role"]
    return lone_node(scope, "link", [role, f"--launcher={os.getpid()}", *flags(scope, _OPTIONS)])


def generate_launch_description() -> LaunchDescription:
    return describe(
        [
            ("role", None, "send or receive"),
            *((name, "", text) for name, text in _OPTIONS.items()),
            NAMESPACE_ARGUMENT,
        ],
        _nodes,
    )
