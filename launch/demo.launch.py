"""Drives a simulated vehicle through the real nodes, on this host only."""

from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import LogInfo, Shutdown
from launch_ros.actions import Node

from smart_recorder.demo.session import DEMO_OUTPUT, isolate, summarize
from smart_recorder.nodes.launch.actions import NAMESPACE_ARGUMENT, push_namespace, recording_nodes
from smart_recorder.nodes.launch.scope import Scope, describe

_ARGUMENTS = [
    ("output", DEMO_OUTPUT, "The folder to record into"),
    ("domain_id", "", "By default, a seldom used one"),
    NAMESPACE_ARGUMENT,
]


def _nodes(_: LaunchContext, scope: Scope) -> list[Any]:
    output, domain = scope.configurations["output"], scope.configurations["domain_id"]
    push_namespace(scope)
    notice = LogInfo(msg=isolate(scope.environment, int(domain) if domain else None))
    vehicle = Node(
        package="smart_recorder", executable="demo_vehicle", env=scope.environment, output="screen", on_exit=Shutdown()
    )
    return [
        notice,
        *recording_nodes(scope, "demo", output, on_stopped=lambda: summarize(Path(output))),
        *scope.enter(vehicle),
    ]


def generate_launch_description() -> LaunchDescription:
    return describe(_ARGUMENTS, _nodes)
