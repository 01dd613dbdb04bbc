import argparse
import sys

from smart_recorder.cli import live
from smart_recorder.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("label", metavar="LABEL", nargs="?", default="", help="what happened")
    parser.add_argument("--backward-time", metavar="S", type=float, help="seconds to keep before now (default 30)")
    parser.add_argument("--forward-time", metavar="S", type=float, help="seconds to keep after now (default 5)")
    parser.add_argument("--timeout", metavar="S", type=float, default=10, help="how long to look for a recorder")
    live.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> int:
    span = {key: value for key in ("backward_time", "forward_time") if (value := getattr(arguments, key)) is not None}
    label = arguments.label.encode(errors="replace").decode()
    answer = live.node_module("clients.mark").request_mark(label, span, arguments.timeout, arguments.ros_arguments)
    if not answer.success:
        raise InputError(answer.message)
    if answer.message:
        print(answer.message, file=sys.stderr)
    print(answer.id)
    return 0
