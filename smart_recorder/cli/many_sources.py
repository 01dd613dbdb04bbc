"""What `post_process` and `backtest` share: their flags, and how they warn of several sources."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import robot_namespace


def add_arguments(parser: argparse.ArgumentParser, *, takes_stores: bool = False) -> None:
    meaning = "any recording: a file or a folder" + "; or a store, or a folder of runs" * takes_stores
    parser.add_argument("sources", metavar="SOURCE", nargs="+", type=str if takes_stores else Path, help=meaning)
    parser.add_argument("--config", metavar="F", help="a config file, or the name of a preset")
    parser.add_argument(
        "--namespace", metavar="NS", type=robot_namespace, help="the robot's; default: the recording's own"
    )
    add_worker_options(parser)


def add_worker_options(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--jobs", metavar="N", type=int, help="how many sources to work on at once")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")


def check_jobs(arguments: argparse.Namespace) -> None:
    if arguments.jobs is not None and arguments.jobs < 1:
        raise InputError(f"--jobs is {arguments.jobs}, but must be 1 or more")


def needs_workers(arguments: argparse.Namespace) -> bool:
    check_jobs(arguments)
    return bool(len(arguments.sources) > 1 or arguments.jobs or arguments.scheduler)


def print_warnings(by_source: Sequence[tuple[str, Iterable[str]]]) -> None:
    """Each once, and with the names of its sources unless it holds for all."""
    warnings: dict[str, list[str]] = {}
    for name, lines in by_source:
        for line in lines:
            warnings.setdefault(line, []).append(name)
    display.complain(
        "warning", [w if len(names) == len(by_source) else f"{w} ({', '.join(names)})" for w, names in warnings.items()]
    )
