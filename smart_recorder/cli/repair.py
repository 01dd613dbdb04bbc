import argparse
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.core import files, formatting
from smart_recorder.core.errors import InputError
from smart_recorder.hyperframe.repair import NothingLeftError, repair_segment
from smart_recorder.offline.draft import drafted
from smart_recorder.sources import segment_files


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", type=Path, help="a segment, or a folder of them")
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, required=True, help="a folder, or for one segment a .hyf"
    )


def run(arguments: argparse.Namespace) -> int:
    source, output = arguments.source, arguments.output
    segments = [source] if source.is_file() else segment_files(source)
    if not segments:
        raise InputError(f"{source} is not a hyperframe segment, or a folder of them")
    repairs, unrepairable = {}, []
    to_file = source.is_file() and output.suffix == ".hyf"
    with drafted(output, source, folder=not to_file) as draft:
        for number, segment in enumerate(segments, 1):
            try:
                target = draft if to_file else draft / segment.name
                repairs[segment] = repair_segment(segment, target, is_last=number == len(segments))
            except NothingLeftError as error:
                unrepairable.append(str(error))
        if not repairs:
            raise InputError(unrepairable[0])
    for segment, (recovered, missing, is_cut_off, damage) in repairs.items():
        lost = f"{missing} known to be lost" + (", and whatever followed the cut" if is_cut_off else "")
        print(f"{display.printable(segment)}: {formatting.counted(recovered, 'message')} recovered, {lost}")
        print("".join(f"  {display.printable(line)}\n" for line in damage), end="")
    print("".join(f"{display.printable(line)}\n" for line in unrepairable), end="")
    print(f"Wrote {formatting.size(files.size_of(output))} to {display.printable(output)}")
    return int(bool(unrepairable) or any(repair.missing or repair.is_cut_off for repair in repairs.values()))
