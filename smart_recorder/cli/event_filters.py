"""The flags that choose events of a store."""

import argparse
import sys

from smart_recorder.core import formatting
from smart_recorder.core.processes import import_numpy_without_threads
from smart_recorder.desk.fleet.search import Search, search_for

NAMES = "since", "until", "at", "vehicle", "trigger", "where", "limit"
_TIME = "a time ago such as 7d, 12h or 30m, or a date such as 2025-03-01 or 2025-03-01T14:30, in UTC"


def add_options(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--since", metavar="T", help=_TIME)
    parser.add_argument("--until", metavar="T", help="likewise; a date includes that day")
    parser.add_argument("--at", metavar="T", help="likewise; only the events whose clips cover that moment")
    parser.add_argument("--vehicle", metavar="V", action="append", default=[], help="may be repeated")
    parser.add_argument("--trigger", metavar="T", action="append", default=[], help="may be repeated")
    parser.add_argument("--where", metavar="EXPRESSION", default="", help="over an event's keys, such as 'value > 5'")
    parser.add_argument("--limit", metavar="N", type=int, help="only the newest N")


def search(arguments: argparse.Namespace) -> Search:
    if arguments.where.strip():
        import_numpy_without_threads()
    found = search_for(**{name: getattr(arguments, name) for name in NAMES})
    if span := found.filter.clip_touches:
        print(f"Looking for the clips that cover {formatting.moment(span[0])}.", file=sys.stderr)
    return found
