import argparse
from pathlib import Path

from smart_recorder.cli import display, selection
from smart_recorder.convert.packing import export_pcap, unpack
from smart_recorder.core.errors import InputError
from smart_recorder.sources import first_time


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="DIR", type=Path, nargs="?")
    parser.add_argument("-o", "--output", metavar="BAG", type=Path)
    parser.add_argument(
        "--pcap", metavar="F", nargs="?", const="", help="write the UDP packets as a capture, to F or -o"
    )
    parser.add_argument("--format", choices=("mcap",), help="write a bag even if the source was Cyber records")
    selection.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = [Path(path) for path in (arguments.source, arguments.pcap, arguments.output) if path]
    if len(paths) != 2:
        raise InputError("unpack needs one source and one output: unpack DIR -o BAG, or unpack DIR --pcap F")
    path, output = paths
    span = selection.span(arguments, lambda: first_time(path))
    if arguments.pcap is None:
        with display.progress_bar(path.name) as progress:
            as_mcap = arguments.format == "mcap"
            count, source = unpack(path, output, span, selection.topics(arguments), progress, as_mcap=as_mcap)
    else:
        count, source = export_pcap(path, output, span, selection.topics(arguments))
    print(f"Unpacked {count} {'messages' if arguments.pcap is None else 'packets'} into {display.printable(output)}")
    display.complain("not kept", source.not_kept)
    return display.report_damage(source.damage)
