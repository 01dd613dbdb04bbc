"""Finds the event whose id a user has typed."""

from smart_recorder.cli import display
from smart_recorder.desk.catalog.catalog import Catalog, Entry, UnknownEventError


def find_event(catalog: Catalog, typed_id: str, problems: list[str]) -> Entry:
    """If the event is unknown, it reports the store's `problems`, which may be why."""
    try:
        return catalog.event(typed_id.strip())
    except UnknownEventError:
        display.report_damage(problems)
        raise
