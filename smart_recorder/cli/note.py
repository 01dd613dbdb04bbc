import argparse

from smart_recorder.cli import display
from smart_recorder.cli.event_ids import find_event
from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.desk.notes import add_note, changes, notes_of
from smart_recorder.desk.web import wording
from smart_recorder.store.notes import STATUSES, outcome

_TRUST = 60.0  # seconds; the second refresh is only for the notes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a store's URL or folder")
    parser.add_argument("id", metavar="ID", help="an event's id, or the start of it")
    parser.add_argument("text", metavar="TEXT", nargs="?", help="without it and the flags, the notes are only shown")
    parser.add_argument("--status", choices=STATUSES)
    parser.add_argument("--tag", metavar="T", nargs="+", action="extend", default=[], help="tags to add")
    parser.add_argument("--untag", metavar="T", nargs="+", action="extend", default=[], help="tags to remove")


def run(arguments: argparse.Namespace) -> int:
    catalog = Catalog(arguments.store)
    problems = catalog.refresh()
    entry = find_event(catalog, arguments.id, problems)
    is_writing = arguments.text is not None or arguments.status or arguments.tag or arguments.untag
    if is_writing:
        add_note(catalog, entry, arguments.text or "", arguments.status, arguments.tag, arguments.untag)
        catalog.refresh(trust=_TRUST)
    notes = notes_of(catalog, entry)
    status, tags = outcome(notes)
    event = entry.event
    lines = [f"{event.id} ({event.trigger} on {event.vehicle or entry.robot}) is {status}"]
    lines += [f"Tags: {', '.join(tags)}"] if tags else []
    for note in notes:
        lines += ["", "  ".join(filter(None, (wording.moment(note.time), note.author, changes(note))))]
        lines += [f"  {line}" for line in note.text.splitlines()]
    print("\n".join(map(display.printable, lines)))
    return 0 if is_writing else display.report_damage(problems)
