import argparse

from smart_recorder.cli import live


def configure(parser: argparse.ArgumentParser) -> None:
    live.add_namespace_option(parser)
    live.add_launcher_option(parser)


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    return int(live.node_module("demo_vehicle").run(arguments.ros_arguments, should_stop))
