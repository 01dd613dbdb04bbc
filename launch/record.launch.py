"""Records: ros2 launch smart_recorder record.launch.py config:=my.yaml output:=/data"""

from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription

from smart_recorder.nodes.launch.actions import NAMESPACE_ARGUMENT, is_true, push_namespace, recording_nodes
from smart_recorder.nodes.launch.scope import Scope, describe
from smart_recorder.recorder.startup import DEFAULT_OUTPUT

_ARGUMENTS = [
    ("config", "", "A config file, or the name of a preset"),
    ("output", "", f"The folder to record into; by default, {DEFAULT_OUTPUT}"),
    ("use_sim_time", "false", "Take the time from /clock"),
    ("params_file", "", "A ROS parameter file"),
    NAMESPACE_ARGUMENT,
]


def _nodes(_: LaunchContext, scope: Scope) -> list[Any]:
    values = scope.configurations
    push_namespace(scope)
    if values["params_file"]:
        values.setdefault("global_params", []).append(str(Path(values["params_file"]).expanduser()))
    return recording_nodes(scope, values["config"], values["output"], use_sim_time=is_true(scope, "use_sim_time"))


def generate_launch_description() -> LaunchDescription:
    return describe(_ARGUMENTS, _nodes)
