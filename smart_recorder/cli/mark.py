import argparse
import sys
import time

from smart_recorder.cli import live
from smart_recorder.core.errors import InputError
from smart_recorder.core.formatting import moment
from smart_recorder.core.units import SECOND
from smart_recorder.desk.moments import parse_moment


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("label", metavar="LABEL", nargs="?", default="", help="what happened")
    parser.add_argument("--at", metavar="TIME", help="when, such as 10m or 2025-03-01T14:03 (UTC); default: now")
    parser.add_argument("--backward-time", metavar="S", type=float, help="seconds to keep before it (default 30)")
    parser.add_argument("--forward-time", metavar="S", type=float, help="seconds to keep after it (default 5)")
    parser.add_argument("--timeout", metavar="S", type=float, default=10, help="how long to look for a recorder")
    live.add_namespace_option(parser)


def run(arguments: argparse.Namespace) -> int:
    span = {key: value for key in ("backward_time", "forward_time") if (value := getattr(arguments, key)) is not None}
    label = arguments.label.encode(errors="replace").decode()
    at = None if arguments.at is None else _past_moment(arguments.at)
    client = live.node_module("clients.mark")
    if at is None:
        replies = client.request_mark(label, span, arguments.timeout, arguments.ros_arguments)
    else:
        replies = client.request_mark_at(label, at, span, arguments.timeout, arguments.ros_arguments)
    marked = [reply for reply in replies if reply.success]
    for reply in marked:
        if reply.computer or reply.message:
            print(live.named(reply.computer, reply.message or "marked"), file=sys.stderr)
    for event_id in dict.fromkeys(reply.answer.id for reply in marked):
        print(event_id)
    status = live.report_failures(replies)
    return 0 if marked else status  # the event says itself which part it lacks


def _past_moment(text: str) -> int:
    now = time.time_ns()
    at = parse_moment(text, "--at", now)
    if at < 0:
        raise InputError(f"--at is {text!r}, which is before 1970; this computer's clock says {moment(now)}")
    if at > now + SECOND:
        raise InputError(f"--at is {moment(at)}, which is still to come; this computer's clock says {moment(now)}")
    print(f"--at is {moment(at)}", file=sys.stderr)
    return at
