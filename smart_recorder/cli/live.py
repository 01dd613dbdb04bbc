"""What the verbs that run nodes share."""

import argparse
import atexit
import contextlib
import functools
import importlib
import importlib.util
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from smart_recorder.cli.display import complain, printable
from smart_recorder.config.ros_arguments import RosArguments, namespace_arguments, parameter_arguments
from smart_recorder.core.errors import InputError
from smart_recorder.recorder.node_config import NodeConfig
from smart_recorder.recorder.startup import DEFAULT_OUTPUT, Overrides, Request

_LONGEST_TIMEOUT = 10**9
_NEEDS_ROS = (
    "this needs ROS 2 and the built messages; source the workspace, or on Linux x86-64 with Python 3.10 to 3.14 "
    "install again with pip once a C++ compiler and Python's headers are there"
)


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="F", help="a config file, or the name of a preset")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, help=f"default: {DEFAULT_OUTPUT}")
    parser.add_argument("--spool-dir", metavar="DIR", type=Path, help="in place of spool.dir")
    parser.add_argument("--use-sim-time", action="store_true", help="take the time from /clock")
    add_namespace_option(parser)


class _NamespaceAction(argparse.Action):
    """The flag is short for a ROS argument, so that a node has one place to look."""

    def __call__(self, _: argparse.ArgumentParser, arguments: argparse.Namespace, value: Any, __: Any = None) -> None:
        arguments.ros_arguments = [*namespace_arguments(value), *arguments.ros_arguments]


def add_namespace_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--namespace", metavar="NS", action=_NamespaceAction, help="the robot's ROS namespace")


def add_client_options(parser: argparse.ArgumentParser) -> None:
    """For the verbs that call a running recorder."""
    parser.add_argument("--timeout", metavar="S", type=_timeout, default=10, help="how long to look for a recorder")
    add_namespace_option(parser)


def add_listening_option(parser: argparse.ArgumentParser, default: float) -> None:
    text = "how long to listen to the robot (default %(default)s)"
    parser.add_argument("--seconds", metavar="S", type=_timeout, default=default, help=text)


def _timeout(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= _LONGEST_TIMEOUT:
            return float(text)
    raise argparse.ArgumentTypeError(f"it is {text!r}, but must be from 0 to {_LONGEST_TIMEOUT} seconds")


def named(computer: str, text: str) -> str:
    """Puts the computer's name before a line, unless the vehicle has only one recorder."""
    return printable(f"{computer}: {text}") if computer else text


def print_replies(replies: Sequence[Any]) -> int:
    for reply in replies:
        if reply.success:
            print(named(reply.computer, reply.message))
    return report_failures(replies)


def report_failures(replies: Sequence[Any]) -> int:
    """Raises InputError if a recorder has failed. A silent one is warned of, and gives status 1."""
    complain("warning", [named(reply.computer, reply.message) for reply in replies if reply.is_silent])
    if failed := [reply for reply in replies if not (reply.success or reply.is_silent)]:
        raise InputError("; ".join(named(reply.computer, reply.message) for reply in failed))
    return 1 if any(reply.is_silent for reply in replies) else 0


def add_node_options(parser: argparse.ArgumentParser) -> None:
    add_recording_options(parser)
    add_launcher_option(parser)
    parser.add_argument("--config-source", help=argparse.SUPPRESS)  # the user's file, where --config is a saved copy


def add_launcher_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launcher", default="", help=argparse.SUPPRESS)  # its process id, a dot and a token


def request(arguments: argparse.Namespace) -> Request:
    overrides = Overrides(arguments.use_sim_time, arguments.spool_dir)
    return Request.of(arguments.config, arguments.output, overrides, RosArguments(arguments.ros_arguments))


def node_config(arguments: argparse.Namespace) -> NodeConfig:
    """Also completes `output` and `ros_arguments`, so that the node's namespace and parameters are those in use."""
    source, arguments.output, _ = asked = request(arguments)
    settings = NodeConfig(asked, arguments.ros_arguments, getattr(arguments, "launcher", ""))
    config = settings.current
    original = getattr(arguments, "config_source", None)
    parameters = {
        "config": (source if original is None else original) or "",
        "output": str(arguments.output.expanduser().absolute()),
        "spool_dir": config.spool.dir or "",
    }
    arguments.ros_arguments += [*namespace_arguments(config.namespace), *parameter_arguments(parameters)]
    return settings


def stop_condition(launcher: str = "") -> Callable[[], bool]:
    """True after a signal, or once the launcher has died. More signals change nothing: launchers repeat them."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: received.append(number))
            atexit.register(signal.signal, number, signal.SIG_IGN)  # Python drops its handlers before it exits
    parent = int(launcher.partition(".")[0]) if launcher else None
    return lambda: bool(received) or parent not in (None, os.getppid())


def require_ros() -> None:
    """Imports nothing, so that the launcher stays small."""
    for name in ("rclpy", "smart_recorder.msg"):
        if not importlib.util.find_spec(name):
            raise InputError(f"{_NEEDS_ROS} (No module named '{name}')")


@functools.cache
def _keep_stdout_for_results() -> None:
    """Sends to stderr whatever a library writes to file descriptor 1. Zenoh logs there, which would spoil `--json`."""
    if sys.stdout and sys.stderr:  # either is None if it was closed at the start
        sys.stdout.flush()
        sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
        os.dup2(2, 1)


def node_module(name: str) -> ModuleType:
    if name.startswith("clients."):
        _keep_stdout_for_results()
    try:
        return importlib.import_module(f"smart_recorder.nodes.{name}")
    except ImportError as error:
        raise InputError(f"{_NEEDS_ROS} ({error})") from None
