import argparse
from pathlib import Path

from smart_recorder.cli import display, times
from smart_recorder.offline.convert import unpack
from smart_recorder.sources import first_time


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="DIR", type=Path)
    parser.add_argument("-o", "--output", metavar="BAG", type=Path, required=True)
    times.add_selection_options(parser)


def run(arguments: argparse.Namespace) -> int:
    span = times.span(arguments, lambda: first_time(arguments.source))
    with display.progress_bar(arguments.source.name) as progress:
        count, source = unpack(arguments.source, arguments.output, span, times.topics(arguments), progress)
    print(f"Unpacked {count} messages into {display.printable(arguments.output)}")
    return display.report_damage(source.damage)
