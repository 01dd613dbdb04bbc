import argparse

from smart_recorder.cli import live
from smart_recorder.recorder.pause_file import PauseFile
from smart_recorder.recorder.startup import SavedConfig, prepare_output

configure = live.add_node_options


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    config = live.node_config(arguments)
    output = prepare_output(config, arguments.output)
    saved = None if arguments.launcher else SavedConfig(config, output)
    pauses = PauseFile(output)

    def upkeep() -> None:
        pauses.save()
        if saved:
            saved.save()

    with output.lock("recorder", upkeep=upkeep):
        upkeep()
        node = live.node_module("recorder")
        return int(node.run(config, output, arguments.launcher, pauses, arguments.ros_arguments, should_stop))
