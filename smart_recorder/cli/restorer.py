import argparse

from smart_recorder.cli import live
from smart_recorder.recorder.startup import prepare_output

configure = live.add_node_options


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    settings = live.node_config(arguments)
    output = prepare_output(settings.current, arguments.output)
    with output.lock("restorer"):
        return int(live.node_module("restorer").run(settings, output, arguments.ros_arguments, should_stop))
