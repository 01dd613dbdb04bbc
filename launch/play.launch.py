"""Plays a recording: ros2 launch smart_recorder play.launch.py path:=CLIP rviz:=true"""

import os
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription

from smart_recorder.nodes.launch.actions import NAMESPACE_ARGUMENT, flags, is_true, lone_node, push_namespace
from smart_recorder.nodes.launch.scope import Scope, describe

_OPTIONS = {
    "rate": "How many times faster than real time",
    "start": "Seconds from the recording's start",
    "end": "Likewise",
    "event": "Start at the span of this event, counting from 1",
    "topics": "Names or glob patterns, with commas between them",
}
_SWITCHES = {
    "loop": "Start again at the end",
    "paused": "Start paused",
    "force": "Play even where other nodes publish the same topics",
    "rviz": "Open rviz2 on a view of the recording",
}


def _nodes(_: LaunchContext, scope: Scope) -> list[Any]:
    push_namespace(scope)
    path = Path(scope.configurations["path"]).expanduser().absolute()
    switches = [f"--{name}" for name in _SWITCHES if is_true(scope, name)]
    return lone_node(scope, "play", [str(path), f"--launcher={os.getpid()}", *switches, *flags(scope, _OPTIONS)])


def generate_launch_description() -> LaunchDescription:
    return describe(
        [
            ("path", None, "A clip, a run, a bag or hyperframe segments"),
            *((name, "", text) for name, text in _OPTIONS.items()),
            *((name, "false", text) for name, text in _SWITCHES.items()),
            NAMESPACE_ARGUMENT,
        ],
        _nodes,
    )
