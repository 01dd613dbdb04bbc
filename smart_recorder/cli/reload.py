import argparse
import sys

from smart_recorder.cli import live

configure = live.add_client_options


def run(arguments: argparse.Namespace) -> int:
    replies = live.node_module("clients.reload").request_reload(arguments.timeout, arguments.ros_arguments)
    status = 0
    for reply in (reply for reply in replies if reply.success):
        outcome = reply.answer
        lines = [f"reloaded {', '.join(outcome.changed)}" if outcome.changed else "nothing to reload"]
        if outcome.needs_restart:
            lines.append(f"not applied, since these keys need a restart: {', '.join(outcome.needs_restart)}")
        for line in lines:
            print(live.named(reply.computer, line))
        for line in outcome.unconfirmed:
            print(f"smart_recorder: {live.named(reply.computer, line)}", file=sys.stderr)
            status = 1
    return live.report_failures(replies) or status
