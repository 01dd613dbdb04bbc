import argparse
import os

from smart_recorder.cli import live
from smart_recorder.core.errors import InputError
from smart_recorder.demo.session import ISOLATED


def configure(parser: argparse.ArgumentParser) -> None:
    live.add_namespace_option(parser)
    live.add_launcher_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if ISOLATED not in os.environ:
        raise InputError("this would publish /odom and /tf beside any real robot; run: smart_recorder demo")
    should_stop = live.stop_condition(arguments.launcher)
    return int(live.node_module("demo_vehicle").run(arguments.ros_arguments, should_stop))
