import argparse

from smart_recorder.cli import live


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--topics", metavar="GLOB", nargs="+", action="extend", default=[], help="names or patterns; default: all"
    )
    live.add_client_options(parser)


def run(arguments: argparse.Namespace) -> int:
    topics = [topic.encode(errors="replace").decode() for topic in arguments.topics]
    return live.print_replies(
        live.node_module("clients.pause").request_pause(topics, arguments.timeout, arguments.ros_arguments)
    )
