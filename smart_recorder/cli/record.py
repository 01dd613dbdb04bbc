import argparse

from smart_recorder.cli import live
from smart_recorder.cli.supervisor import supervise
from smart_recorder.recorder.startup import Launch

configure = live.add_recording_options


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition()
    live.require_ros()
    launch = Launch(*live.request(arguments), arguments.ros_arguments)
    return supervise(launch, arguments.ros_arguments, should_stop)
