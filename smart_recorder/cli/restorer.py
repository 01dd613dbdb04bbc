import argparse

from smart_recorder.cli import live
from smart_recorder.recorder.startup import prepare_output

configure = live.add_node_options


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    config = live.node_config(arguments)
    output = prepare_output(config, arguments.output)
    with output.lock("restorer"):
        return int(live.node_module("restorer").run(config, output, arguments.ros_arguments, should_stop))
