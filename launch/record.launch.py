"""Records: ros2 launch smart_recorder record.launch.py config:=my.yaml output:=/data"""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from smart_recorder.nodes.launching import recording_nodes
from smart_recorder.recorder.startup import DEFAULT_OUTPUT


def _nodes(context: LaunchContext) -> list[Node]:
    return recording_nodes(
        context.launch_configurations["config"],
        context.launch_configurations["output"],
        use_sim_time=IfCondition(LaunchConfiguration("use_sim_time")).evaluate(context),
    )


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("config", default_value="", description="A config file, or the name of a preset"),
            DeclareLaunchArgument("output", default_value=DEFAULT_OUTPUT, description="The folder to record into"),
            DeclareLaunchArgument("use_sim_time", default_value="false", description="Take the time from /clock"),
            OpaqueFunction(function=_nodes),
        ]
    )
