"""Plays a recording: ros2 launch smart_recorder play.launch.py path:=CLIP rviz:=true"""

import os
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from smart_recorder.nodes.launching import flags, lone_node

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
    "rviz": "Open rviz2 on a view of the recording",
}


def _nodes(context: LaunchContext) -> list[Node]:
    path = Path(context.launch_configurations["path"]).expanduser().absolute()
    switches = [f"--{name}" for name in _SWITCHES if IfCondition(LaunchConfiguration(name)).evaluate(context)]
    return [lone_node("play", [str(path), f"--launcher={os.getpid()}", *switches, *flags(context, _OPTIONS)])]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("path", description="A clip, a run, a bag or hyperframe segments"),
            *(DeclareLaunchArgument(name, default_value="", description=text) for name, text in _OPTIONS.items()),
            *(DeclareLaunchArgument(name, default_value="false", description=text) for name, text in _SWITCHES.items()),
            OpaqueFunction(function=_nodes),
        ]
    )
