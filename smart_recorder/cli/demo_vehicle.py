import argparse

from smart_recorder.cli import live

configure = live.add_launcher_option


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    return int(live.node_module("demo_vehicle").run(arguments.ros_arguments, should_stop))
