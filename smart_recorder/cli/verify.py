import argparse
from pathlib import Path

from smart_recorder.bags.cyber.side_data import without_origin
from smart_recorder.bags.storage import Storage
from smart_recorder.checks.absences import find_absences
from smart_recorder.checks.compare import compare_messages
from smart_recorder.checks.decoding import trying_to_decode
from smart_recorder.checks.payloads import compare_payloads
from smart_recorder.checks.timing import collect_times
from smart_recorder.cli import display
from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.units import SECOND
from smart_recorder.messages.video.lossy import lossy_topics
from smart_recorder.sources import open_source, unread_segments
from smart_recorder.sources.coverage import held_spans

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
    return _compare(open_source(arguments.first), open_source(arguments.second), payloads=arguments.payloads)


def _compare(a: Storage, b: Storage, *, payloads: bool) -> int:
    verdict = compare_payloads(a, b) if payloads else compare_messages(a, b)
    a.check_remaining_crcs()
    b.check_remaining_crcs()
    if display.report_damage([*a.damage, *b.damage]):
        verdict.unknowns.append("not all could be read")
    if verdict.difference:
        print(f"Different: {display.printable(verdict.difference)}")
        for side, source in (("A", a), ("B", b)):
            for lossy in lossy_topics(source.counts).values():
                print(f"Note: in {side}, {display.printable(lossy.describe())}")
        return 1
    for reason in verdict.unknowns:
        print(f"Cannot tell: {display.printable(reason)}")
    if verdict.is_same:
        print(f"{verdict.count} {'pairs of payloads' if payloads else 'messages'} are the same")
    for line in verdict.left_out:
        print(f"Left out: {display.printable(line)}")
    for side, own, other in () if payloads else (("A", a, b), ("B", b, a)):
        for name in without_origin(own.side_data()).without(other.side_data()).names():
            print(f"Beside the messages, only {side} has {display.printable(name)} in this form")
    return int(not verdict.is_same)


def _check(source: Storage, *, strict: bool) -> int:
    undecodable: dict[str, str] = {}
    topics = collect_times(trying_to_decode(source.messages(), undecodable))
    source.check_remaining_crcs()
    source.damage += unread_segments(source.path)
    absences = find_absences(source)
    has_findings = False
    held = held_spans(source)

    def listed(places: list[str]) -> str:
        return ", ".join(places[:_MAX_LISTED]) + (", ..." if len(places) > _MAX_LISTED else "")

    for name, times in topics.items():
        gaps = [
            f"{(begin - source.start) / SECOND:.3f} to {(end - source.start) / SECOND:.3f} s"
            for begin, end in times.gaps()
            if name not in held or held[name].covers(begin, end)  # or the gap was meant
        ]
        backwards = [f"{(time - source.start) / SECOND:.3f} s" for time in times.backward_stamps()]
        findings = [
            gaps and f"{formatting.counted(len(gaps), 'gap')}: {listed(gaps)}",
            backwards and f"stamps are not monotonic: they go backwards at {listed(backwards)}",
            times.clock_finding(),
        ]
        has_findings = has_findings or any(findings)
        outcome = "".join(f"\n  {finding}" for finding in findings if finding) or ", ok"
        print(f"{display.printable(name)}: {formatting.counted(len(times.times), 'message')}{outcome}")
    display.complain("warning", list(undecodable.values()))
    notes = [*absences.expected, *(lossy.describe() for lossy in lossy_topics(source.counts).values())]
    for label, lines in (("Note", notes), ("Missing", absences.missing), ("Damaged", source.damage)):
        for line in lines:
            print(f"{label}: {display.printable(line)}")
    is_whole = not (source.damage or absences.missing)
    if is_whole:
        print("Every message was read, and no CRC fails")
    return int(not is_whole or (strict and has_findings))
