import argparse

from smart_recorder.cli import live
from smart_recorder.recorder.startup import prepare_output, save_config

configure = live.add_node_options


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    config = live.node_config(arguments)
    output = prepare_output(config, arguments.output)
    with output.lock("recorder"):
        if not arguments.launcher:
            save_config(config, output)
        node = live.node_module("recorder")
        return int(node.run(config, output, arguments.launcher, arguments.ros_arguments, should_stop))
