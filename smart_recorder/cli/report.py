import argparse
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.config.loader import load_config
from smart_recorder.core.topics import robot_namespace
from smart_recorder.report.page import write_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", type=Path, help="a run, a clip, or any other recording")
    parser.add_argument("-o", "--output", metavar="F.html", type=Path, required=True)
    parser.add_argument("--config", metavar="F", help="the triggers, for a recording that does not hold its own")
    parser.add_argument(
        "--namespace", metavar="NS", type=robot_namespace, help="the robot's; default: the recording's own"
    )


def run(arguments: argparse.Namespace) -> int:
    damage = write_report(
        arguments.source,
        arguments.output,
        load_config(arguments.config) if arguments.config else None,
        arguments.namespace,
    )
    print(f"Wrote {display.printable(arguments.output)}")
    return display.report_damage(damage)
