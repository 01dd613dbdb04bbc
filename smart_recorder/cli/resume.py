import argparse

from smart_recorder.cli import live

configure = live.add_client_options


def run(arguments: argparse.Namespace) -> int:
    return live.print_replies(
        live.node_module("clients.pause").request_resume(arguments.timeout, arguments.ros_arguments)
    )
