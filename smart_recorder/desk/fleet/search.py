"""The filters of `events`, as the verbs and `Fleet` take them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import nearest
from smart_recorder.desk.catalog.catalog import Catalog, Filter
from smart_recorder.desk.moments import parse_moment

Moment = str | int | datetime | None
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Search:
    filter: Filter
    limit: int | None = None

    @property
    def picks_events(self) -> bool:
        """Vehicles and times alone can narrow the telemetry as well."""
        return bool(self.filter.triggers or self.filter.where.strip() or self.filter.clip_touches or self.limit)


def search_for(
    *,
    since: Moment = None,
    until: Moment = None,
    at: Moment = None,
    vehicle: Names = None,
    trigger: Names = None,
    where: str = "",
    limit: int | None = None,
) -> Search:
    """Raises InputError for what cannot be used, before a refresh, which can take a while."""
    now = time.time_ns()
    first, last = _nanoseconds(since, "--since", now), _nanoseconds(until, "--until", now, is_end=True)
    if first is not None and last is not None and last < first:
        raise InputError(f"--until {until} is before --since {since}")
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}, but must be 1 or more")
    if where.strip():
        from smart_recorder.desk.catalog.where import Where  # late, since it needs numpy

        Where(where)
    moment = _nanoseconds(at, "--at", now)
    if moment is not None and moment < 0:
        raise InputError(f"--at {at} is before 1970")
    touches = None if moment is None else (moment, moment)
    return Search(Filter(first, last, _names(vehicle), _names(trigger), where, clip_touches=touches), limit)


def _nanoseconds(moment: Moment, what: str, now: int, *, is_end: bool = False) -> int | None:
    if moment is None or isinstance(moment, int):
        return moment
    return parse_moment(str(moment), what, now, is_end=is_end and not isinstance(moment, datetime))


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def why_none(catalog: Catalog, wanted: Filter, problems: list[str]) -> str:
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
