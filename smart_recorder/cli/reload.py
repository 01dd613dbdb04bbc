import argparse
import sys

from smart_recorder.cli import live

configure = live.add_client_options


def run(arguments: argparse.Namespace) -> int:
    outcome = live.node_module("clients.reload").request_reload(arguments.timeout, arguments.ros_arguments)
    print(f"reloaded {', '.join(outcome.changed)}" if outcome.changed else "nothing to reload")
    if outcome.needs_restart:
        print(f"not applied, since these keys need a restart: {', '.join(outcome.needs_restart)}")
    for line in outcome.unconfirmed:
        print(f"smart_recorder: {line}", file=sys.stderr)
    return 1 if outcome.unconfirmed else 0
