"""Drives a simulated vehicle through the real nodes, on this host only."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from smart_recorder.demo.session import DEMO_OUTPUT, isolate, summarize
from smart_recorder.nodes.launching import recording_nodes


def _nodes(context: LaunchContext) -> list[Node | LogInfo]:
    output, domain = context.launch_configurations["output"], context.launch_configurations["domain_id"]
    return [
        LogInfo(msg=isolate(context.environment, int(domain) if domain else None)),
        *recording_nodes("demo", output, on_stopped=lambda: summarize(Path(output))),
        Node(package="smart_recorder", executable="demo_vehicle", output="screen", on_exit=Shutdown()),
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("output", default_value=DEMO_OUTPUT, description="The folder to record into"),
            DeclareLaunchArgument("domain_id", default_value="", description="By default, a seldom used one"),
            OpaqueFunction(function=_nodes),
        ]
    )
