import argparse

from smart_recorder.cli import live
from smart_recorder.recorder.pause_file import PauseFile, robot_key
from smart_recorder.recorder.startup import prepare_output

configure = live.add_node_options


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    settings = live.node_config(arguments)
    output = prepare_output(settings.current, arguments.output)
    saved = settings.lead(output, arguments.config_source)
    pauses = PauseFile(output)
    pauses.robot = robot_key(settings.current.namespace)

    def upkeep() -> None:
        pauses.save()
        saved.save()

    with output.lock("recorder", upkeep=upkeep):
        upkeep()
        node = live.node_module("recorder")
        return int(node.run(settings, output, pauses, arguments.ros_arguments, should_stop))
