"""One end of a link: ros2 launch smart_recorder link.launch.py role:=send topics:=/points,/imu"""

import os

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from smart_recorder.nodes.launching import flags, lone_node

_OPTIONS = {
    "config": "A config file, whose `link` keys these arguments replace",
    "topics": "To send: names or glob patterns, with commas between them",
    "codec": "none, zstd, fast or best",
    "window": "Seconds",
    "max_rate": "Bytes a second",
    "prefix": "To put before each topic that is received",
}


def _nodes(context: LaunchContext) -> list[Node]:
    role = context.launch_configurations["role"]
    return [lone_node("link", [role, f"--launcher={os.getpid()}", *flags(context, _OPTIONS)])]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("role", choices=["send", "receive"]),
            *(DeclareLaunchArgument(name, default_value="", description=text) for name, text in _OPTIONS.items()),
            OpaqueFunction(function=_nodes),
        ]
    )
