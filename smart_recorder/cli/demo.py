import argparse
import os
import sys
from pathlib import Path

from smart_recorder.cli import live
from smart_recorder.cli.supervisor import start_verb, supervise
from smart_recorder.config.ros_arguments import RosArguments
from smart_recorder.demo.session import DEMO_OUTPUT, isolate, summarize
from smart_recorder.recorder.startup import Launch, Overrides


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="DIR", type=Path, default=Path(DEMO_OUTPUT), help="default: %(default)s"
    )
    parser.add_argument("--domain-id", metavar="N", type=int, help="the ROS_DOMAIN_ID; by default a seldom used one")
    live.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition()
    live.node_module("conversions")
    launch = Launch(
        "demo",
        arguments.output,
        Overrides(namespace=RosArguments(arguments.ros_arguments).namespace),
        arguments.ros_arguments,
    )
    print(isolate(os.environ, arguments.domain_id), file=sys.stderr)
    vehicle = start_verb("demo_vehicle", [f"--launcher={os.getpid()}", *arguments.ros_arguments])
    try:
        status = supervise(launch, arguments.ros_arguments, lambda: should_stop() or vehicle.poll() is not None)
    finally:
        vehicle.terminate()
    if status := status or vehicle.wait():
        return status
    print(summarize(arguments.output))
    return 0
