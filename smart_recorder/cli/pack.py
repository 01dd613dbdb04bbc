import argparse
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.convert.packing import pack
from smart_recorder.core import files, formatting
from smart_recorder.core.threads import THREADS
from smart_recorder.hyperframe.codecs import CODECS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="BAG", type=Path)
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)
    parser.add_argument("--codec", choices=CODECS, default="best", help="default: %(default)s")


def run(arguments: argparse.Namespace) -> int:
    with display.progress_bar(arguments.source.name) as progress:
        count, source = pack(arguments.source, arguments.output, arguments.codec, progress, threads=THREADS)
    before, after = (formatting.size(files.size_of(path)) for path in (arguments.source, arguments.output))
    print(f"Packed {count} messages from {before} into {after} in {display.printable(arguments.output)}")
    display.complain("not kept", source.not_kept)
    return display.report_damage(source.damage)
