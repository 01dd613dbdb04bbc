"""What the front page shows."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import nearest, suggestion
from smart_recorder.desk.catalog.catalog import Catalog, Entry, Filter, Vehicle
from smart_recorder.desk.moments import parse_moment
from smart_recorder.desk.web import charts, wording

PAGE_SIZE = 25
_MAX_CHOICES = 2000
_NARROW_BARS = 10  # which a finger can hit
_FILTERS = {
    "since": "From",
    "until": "To",
    "vehicle": "Vehicle",
    "robot": "Vehicle",
    "trigger": "Trigger",
    "where": "Where",
}


def overview_facts(catalog: Catalog, query: Mapping[str, str]) -> dict[str, Any]:
    chosen = chosen_filters(query)
    triggers, names, vehicles = catalog.triggers(), catalog.vehicle_names(), catalog.vehicles()
    labels = _labels(vehicles)
    known = {"vehicle": [*names, *(one.name for one in vehicles)], "robot": list(labels), "trigger": triggers}
    facts = {
        "chosen": chosen,
        "filter_labels": _FILTERS,
        "unknown": list(_unknown(query, chosen, known)),
        "triggers": triggers[:_MAX_CHOICES],
        "names": names[:_MAX_CHOICES],
        "labels": labels,
        **_fleet(vehicles),
    }
    try:
        return facts | _events(catalog, filter_of(chosen), _number(query, "page") or 1)
    except InputError as error:
        return facts | {"mistake": str(error), "count": 0}


def chosen_filters(query: Mapping[str, str]) -> dict[str, str]:
    return {name: query[name] for name in _FILTERS if query.get(name, "").strip()}


def _unknown(query: Mapping[str, str], chosen: Mapping[str, str], known: Mapping[str, list[str]]) -> Iterator[str]:
    for key in query:
        if key not in (*_FILTERS, "page", "token"):
            yield f"The address has the unknown key '{key}', which filters nothing; {suggestion(key, _FILTERS)}."
    for key, names in known.items():
        if key in chosen and chosen[key] not in names:
            near = nearest(chosen[key], names)
            hint = f"; the nearest is '{near}'" if near else ""
            yield f"The store has no {_FILTERS[key].lower()} '{chosen[key]}'{hint}."


def _labels(vehicles: list[Vehicle]) -> dict[str, str]:
    """Names each robot by its vehicle, and adds what tells it from others of that name."""
    computers = {one.robot: one.heartbeat.computer if one.heartbeat else "" for one in vehicles}
    names = Counter(one.name for one in vehicles)
    pairs = Counter((one.name, computers[one.robot]) for one in vehicles)

    def label(one: Vehicle) -> str:
        if names[one.name] == 1:
            return one.name
        computer = computers[one.robot]
        return f"{one.name} ({computer if computer and pairs[one.name, computer] == 1 else one.robot})"

    return {one.robot: label(one) for one in vehicles}


def _number(query: Mapping[str, str], name: str) -> int | None:
    try:
        return int(query[name]) if name in query else None
    except ValueError:
        raise InputError(f"'{name}' must be a whole number") from None


def filter_of(chosen: Mapping[str, str]) -> Filter:
    now = time.time_ns()
    since = parse_moment(chosen["since"], "From", now) if "since" in chosen else None
    until = parse_moment(chosen["until"], "To", now, is_end=True) if "until" in chosen else None
    if since is not None and until is not None and until < since:
        raise InputError(f"To, {chosen['until']}, is before From, {chosen['since']}")
    return Filter(
        since=since,
        until=until,
        vehicles=(chosen["vehicle"],) if "vehicle" in chosen else (),
        triggers=(chosen["trigger"],) if "trigger" in chosen else (),
        where=chosen.get("where", ""),
        robot=chosen.get("robot", ""),
    )


def _events(catalog: Catalog, filter: Filter, page: int) -> dict[str, Any]:
    histogram = catalog.histogram(filter)
    count = sum(histogram.counts)
    pages = max(1, -(-count // PAGE_SIZE))
    page = min(max(page, 1), pages)
    offset = (page - 1) * PAGE_SIZE
    entries = catalog.events(filter, PAGE_SIZE, offset)
    return {
        "mistake": "",
        "count": count,
        "histograms": {"wide": charts.bars(histogram), "narrow": charts.bars(histogram, _NARROW_BARS)},
        "filter": filter,
        "entries": entries,
        "extras": _extras(catalog, entries),
        "offset": offset,
        "page": page,
        "pages": pages,
    }


def _extras(catalog: Catalog, entries: list[Entry]) -> dict[str, dict[str, Any]]:
    """Returns what each row shows beyond its entry, by `ref`."""
    own = Filter(ids=tuple(entry.event.id for entry in entries), each_part=True)
    rows = catalog.rows(("ref", "status", "tags", "is_pictured"), own) if entries else []
    return {
        ref: {"status": status, "tags": json.loads(tags), "is_pictured": is_pictured}
        for ref, status, tags, is_pictured in rows
    }


def _fleet(vehicles: list[Vehicle]) -> dict[str, Any]:
    now = time.time_ns()
    rated = [(one, wording.health(one, now)) for one in vehicles]
    return {
        "vehicles": sorted(rated, key=lambda pair: wording.TONES.index(pair[1].tone)),
        "troubled": sum(health.tone in ("bad", "warn") for _, health in rated),
        **{name: sum(getattr(one, name) for one in vehicles) for name in ("events", "clips", "stored_clips")},
    }
