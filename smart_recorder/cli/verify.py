import argparse
from pathlib import Path

from smart_recorder.bags.storage import Storage
from smart_recorder.checks.compare import first_difference
from smart_recorder.checks.payloads import compare_payloads
from smart_recorder.checks.timing import collect_times
from smart_recorder.cli import display
from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.units import SECOND
from smart_recorder.sources import open_source

_MAX_LISTED = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", type=Path)
    parser.add_argument("second", metavar="B", type=Path, nargs="?")
    parser.add_argument(
        "--payloads", action="store_true", help="compare bytes and order over the common span, not times"
    )
    parser.add_argument("--strict", action="store_true", help="with A alone: exit 1 for doubts about timing too")


def run(arguments: argparse.Namespace) -> int:
    if arguments.second is None:
        if arguments.payloads:
            raise InputError("--payloads compares two recordings; give both")
        return _check(open_source(arguments.first), strict=arguments.strict)
    a, b = open_source(arguments.first), open_source(arguments.second)
    count, difference = compare_payloads(a, b) if arguments.payloads else first_difference(a.messages(), b.messages())
    damage = [*a.damage, *b.damage]
    agreement = f"{count} pairs of payloads" if arguments.payloads else f"{count} messages"
    verdict = f"{agreement} are the same" + (", but not all could be read" if damage else "")
    print(f"Different: {display.printable(difference)}" if difference else verdict)
    return display.report_damage(damage) or int(bool(difference))


def _check(source: Storage, *, strict: bool) -> int:
    topics = collect_times(source.messages())
    source.check_remaining_crcs()
    has_doubts = False

    def listed(places: list[str]) -> str:
        return ", ".join(places[:_MAX_LISTED]) + (", ..." if len(places) > _MAX_LISTED else "")

    for name, times in topics.items():
        gaps = [
            f"{(begin - source.start) / SECOND:.3f} to {(end - source.start) / SECOND:.3f} s"
            for begin, end in times.gaps()
        ]
        backwards = [f"{(time - source.start) / SECOND:.3f} s" for time in times.backward_stamps()]
        doubts = [
            gaps and f"{formatting.counted(len(gaps), 'gap')}: {listed(gaps)}",
            backwards and f"stamps are not monotonic: they go backwards at {listed(backwards)}",
            times.clock_doubt(),
        ]
        has_doubts = has_doubts or any(doubts)
        findings = "".join(f"\n  {doubt}" for doubt in doubts if doubt) or ", ok"
        print(f"{display.printable(name)}: {formatting.counted(len(times.times), 'message')}{findings}")
    for line in source.damage:
        print(f"Damaged: {display.printable(line)}")
    if not source.damage:
        print("Every message was read, and no CRC fails")
    return int(bool(source.damage) or (strict and has_doubts))
