import argparse
import sys
from pathlib import Path

from smart_recorder.cli import display, whole_store
from smart_recorder.core import extras, formatting
from smart_recorder.core.draft import drafted
from smart_recorder.core.errors import InputError
from smart_recorder.labelling.assembly import Assembler
from smart_recorder.labelling.export import write_frames
from smart_recorder.sources import open_source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", help="any recording; or a store, or a folder of runs")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)
    parser.add_argument("--lidar", metavar="TOPIC", help="needed where there are several")
    parser.add_argument("--position", metavar="TOPIC", help="the robot's own GPS fixes or odometry")
    parser.add_argument("--every", metavar="N", type=int, default=1, help="only every Nth sweep")
    whole_store.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if not 1 <= arguments.every <= sys.maxsize:
        raise InputError(f"--every is {arguments.every}, but must be a number of sweeps, 1 or more")
    count, damage = _of_store(arguments) if whole_store.is_meant(arguments) else _of_recording(arguments)
    print(f"Wrote {formatting.counted(count, 'frame')} to {display.printable(arguments.output)}")
    return display.report_damage(damage)


def _of_recording(arguments: argparse.Namespace) -> tuple[int, list[str]]:
    path = Path(arguments.source)
    with drafted(arguments.output, path) as draft:
        source = open_source(path)
        assembler = Assembler(source, arguments.lidar, arguments.position)
        return write_frames(draft, assembler.frames(arguments.every), assembler.warn), source.damage


def _of_store(arguments: argparse.Namespace) -> tuple[int, list[str]]:
    extras.require("pyarrow.parquet", extra="tables", purpose="frames of a store")
    from smart_recorder.desk.fleet.frames import INDEX, Frames

    outcome = whole_store.run(Frames(arguments.lidar, arguments.position, arguments.every), arguments)
    return outcome.rows[INDEX], outcome.damage
