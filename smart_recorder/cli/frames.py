import argparse
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.core import formatting
from smart_recorder.core.draft import drafted
from smart_recorder.labelling.assembly import Assembler
from smart_recorder.labelling.export import write_frames
from smart_recorder.sources import open_source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", type=Path, help="a clip, or any other recording")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)
    parser.add_argument("--lidar", metavar="TOPIC", help="needed where there are several")
    parser.add_argument("--position", metavar="TOPIC", help="the robot's own GPS fixes or odometry")


def run(arguments: argparse.Namespace) -> int:
    with drafted(arguments.output, arguments.source) as draft:
        source = open_source(arguments.source)
        assembler = Assembler(source, arguments.lidar, arguments.position)
        count = write_frames(draft, assembler.frames(), assembler.warn)
    print(f"Wrote {formatting.counted(count, 'frame')} to {display.printable(arguments.output)}")
    return display.report_damage(source.damage)
