import argparse
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from smart_recorder.cli import display
from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.processes import import_numpy_without_threads
from smart_recorder.core.spelling import nearest
from smart_recorder.desk.catalog.catalog import Catalog, Filter
from smart_recorder.desk.catalog.families import part_states
from smart_recorder.desk.moments import parse_moment

_TIME = "a time ago such as 7d, 12h or 30m, or a date such as 2025-03-01 or 2025-03-01T14:30, in UTC"
_PARTS = "computer", "clip_state", "peers", "parts"
_OF_JSON = "record", "clip_state", "robot", "ref", "status", "tags", "notes", *_PARTS
_EPOCH = datetime(1970, 1, 1)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a store's URL or folder, or a folder of runs")
    parser.add_argument("--since", metavar="T", help=_TIME)
    parser.add_argument("--until", metavar="T", help="likewise; a date includes that day")
    parser.add_argument("--at", metavar="T", help="likewise; only the events whose clips cover that moment")
    parser.add_argument("--vehicle", metavar="V", action="append", default=[], help="may be repeated")
    parser.add_argument("--trigger", metavar="T", action="append", default=[], help="may be repeated")
    parser.add_argument("--where", metavar="EXPRESSION", default="", help="over an event's keys, such as 'value > 5'")
    parser.add_argument("--limit", metavar="N", type=int, help="only the newest N")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print one event a line as JSON")
    formats.add_argument("--geojson", action="store_true", help="print those with a GPS position as a map's points")


def run(arguments: argparse.Namespace) -> int:
    wanted, catalog = _filter(arguments), Catalog(arguments.store)
    problems = catalog.refresh()
    if arguments.json:
        rows = catalog.rows(_OF_JSON, wanted, arguments.limit)
        sys.stdout.writelines(_json_lines(rows))
    elif arguments.geojson:
        rows = catalog.rows(_OF_JSON, wanted, arguments.limit)
        _print_geojson(rows)
    else:
        names = "time", "vehicle", "trigger", "value", "id", "description", *_PARTS
        if rows := catalog.rows(names, wanted, arguments.limit):
            cells = [
                (_date(moment), vehicle, trigger, "" if value is None else f"{value:.4g}", _clip(*parts), key, text)
                for moment, vehicle, trigger, value, key, text, *parts in reversed(rows)
            ]
            heads = "Time (UTC)", "Vehicle", "Trigger", "Value", "Clip", "Id", "Description"
            display.print_table([heads, *cells], "<<<><<<")
    if not rows:
        print(display.printable(_why_none(catalog, wanted, problems)), file=sys.stderr)
    return display.report_damage(problems)


def _json_lines(rows: list[Any]) -> Iterator[str]:
    """Joins texts, since parsing each record only to add to it would take most of the time."""
    robots = {robot: json.dumps(robot) for robot in {row[2] for row in rows}}
    for record, state, robot, ref, status, tags, notes, *parts in reversed(rows):
        yield (
            f'{record[:-1]}, "clip_state": "{state}", "robot": {robots[robot]}, "ref": "{ref}", '
            f'"status": "{status}", "tags": {tags}, "notes": {notes}{_parts_key(parts)}}}\n'
        )


def _print_geojson(rows: list[Any]) -> None:
    features = []
    for event in map(json.loads, _json_lines(rows)):
        position = event.pop("position") or {}
        point = [position.get("longitude"), position.get("latitude")]
        if None not in point:
            properties = event | {"utc": _date(event["time"]), "altitude": position["altitude"]}
            geometry = {"type": "Point", "coordinates": point}
            features.append({"type": "Feature", "id": event["ref"], "geometry": geometry, "properties": properties})
    print(json.dumps({"type": "FeatureCollection", "features": features}))
    if left_out := len(rows) - len(features):
        print(f"Left out {formatting.counted(left_out, 'event')} without a GPS position.", file=sys.stderr)


def _parts_key(columns: list[Any]) -> str:
    parts = [{"computer": computer, "clip_state": state} for computer, state in part_states(*columns)]
    return f', "parts": {json.dumps(parts)}' if parts else ""


def _clip(computer: str, state: str, peers: str, parts: str | None) -> str:
    lacking = [name for name, other in part_states(computer, state, peers, parts) if other != "stored"]
    return f"stored without {', '.join(lacking)}" if lacking and state == "stored" else state


def _date(nanoseconds: int) -> str:
    return str(_EPOCH + timedelta(0, nanoseconds // 10**9))


def _filter(arguments: argparse.Namespace) -> Filter:
    now = time.time_ns()
    since = None if arguments.since is None else parse_moment(arguments.since, "--since", now)
    until = None if arguments.until is None else parse_moment(arguments.until, "--until", now, is_end=True)
    if since is not None and until is not None and until < since:
        raise InputError(f"--until {arguments.until} is before --since {arguments.since}")
    if arguments.limit is not None and arguments.limit < 1:
        raise InputError(f"--limit is {arguments.limit}, but must be 1 or more")
    if arguments.where.strip():
        import_numpy_without_threads()
        from smart_recorder.desk.catalog.where import Where  # late, since it needs numpy

        Where(arguments.where)  # before a refresh, which can take a while
    wanted = Filter(since, until, tuple(arguments.vehicle), tuple(arguments.trigger), arguments.where)
    if arguments.at is None:
        return wanted
    moment = parse_moment(arguments.at, "--at", now)
    if moment < 0:
        raise InputError(f"--at {arguments.at} is before 1970")
    print(f"Looking for the clips that cover {formatting.moment(moment)}.", file=sys.stderr)
    return replace(wanted, clip_touches=(moment, moment))


def _why_none(catalog: Catalog, wanted: Filter, problems: list[str]) -> str:
    if not (total := catalog.count()):
        return f"{catalog.location} has no events{' that can be read' if problems else ''}."
    text = f"No event matches; {catalog.location} has {formatting.counted(total, 'event')}."
    for noun, asked, known in (
        ("vehicle", wanted.vehicles, catalog.vehicle_names()),
        ("trigger", wanted.triggers, catalog.triggers()),
    ):
        for name in (name for name in asked if name not in known):
            near = nearest(name, known)
            text += f" It has no {noun} '{name}'" + (f"; the nearest is '{near}'." if near else ".")
    return text
