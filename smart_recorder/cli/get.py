import argparse
import sys
from pathlib import Path

from smart_recorder.cli import display
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.core import formatting
from smart_recorder.core.draft import check_output
from smart_recorder.core.errors import InputError
from smart_recorder.desk.catalog.catalog import Catalog, UnknownEventError, absent_parts, explain
from smart_recorder.desk.download import download_bag


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a store's URL or folder, or a folder of runs")
    parser.add_argument("id", metavar="ID", help="an event's id, or the start of it")
    parser.add_argument("-o", "--output", metavar="BAG", type=Path, help="the rosbag2 folder to write")
    parser.add_argument("--request", action="store_true", help="ask the robot for the clip if it is not in the store")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        check_output(arguments.output, None)
    elif not arguments.request:
        raise InputError("get needs -o BAG, or --request to only ask the robot for the clip")
    catalog = Catalog(arguments.store)
    problems = catalog.refresh()
    try:
        entry = catalog.event(arguments.id.strip())
    except UnknownEventError:
        display.report_damage(problems)  # which may be why
        raise
    if entry.state == "stored":
        if arguments.request and (wanted := [part.event.computer for part in entry.others if part.can_be_requested]):
            catalog.request(entry)
            print(display.printable(f"Requested the part of {', '.join(wanted)}. Get the clip once it is stored."))
            return 1 if arguments.output else 0
        if not arguments.output:
            display.complain("warning", absent_parts(entry))
            print("The clip is in the store already; get it with -o BAG.")
            return 0
        with display.progress_bar(entry.event.trigger) as progress:
            count = download_bag(catalog, entry, arguments.output, progress)
        print(f"Wrote {formatting.counted(count, 'message')} to {display.printable(arguments.output)}")
        if damage := [line for part in entry.parts if part.clip for line in part.clip.damage]:
            display.complain("warning", absent_parts(entry))
            return display.report_damage([f"only what the robot could read is here: {line}" for line in damage])
        if manifest := read_manifest(arguments.output):
            display.complain("warning", [f"the clip is not complete: {finding}" for finding in manifest.all_findings()])
        return 0
    if arguments.request and entry.can_be_requested:
        catalog.request(entry)
        vehicle = display.printable(entry.event.vehicle or entry.robot)
        print(f"Requested the clip from {vehicle}. Get it once `events` shows it as stored.")
        return 1 if arguments.output else 0
    display.report_damage(problems)
    hint = "; ask the robot for it with --request" if entry.can_be_requested and entry.state != "requested" else ""
    print(f"smart_recorder: {display.printable(explain(entry))}{hint}", file=sys.stderr)
    return 1
