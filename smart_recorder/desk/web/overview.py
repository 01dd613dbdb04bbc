"""What the front page shows."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.desk.catalog.catalog import Catalog, Filter
from smart_recorder.desk.moments import parse_moment
from smart_recorder.desk.web import charts, wording

PAGE_SIZE = 25
_MAX_CHOICES = 2000
_FILTERS = "since", "vehicle", "trigger", "where", "robot", "begin", "end"


def overview_facts(catalog: Catalog, query: Mapping[str, str]) -> dict[str, Any]:
    chosen = chosen_filters(query)
    facts = {
        "chosen": chosen,
        "triggers": {name: name for name in catalog.triggers()[:_MAX_CHOICES]},
        "names": {name: name for name in catalog.vehicle_names()[:_MAX_CHOICES]},
        **_fleet(catalog),
    }
    try:
        return facts | _events(catalog, filter_of(chosen), _number(query, "page") or 1)
    except InputError as error:
        return facts | {"mistake": str(error), "count": 0}


def chosen_filters(query: Mapping[str, str]) -> dict[str, str]:
    return {name: query[name] for name in _FILTERS if query.get(name, "").strip()}


def _number(query: Mapping[str, str], name: str) -> int | None:
    try:
        return int(query[name]) if name in query else None
    except ValueError:
        raise InputError(f"'{name}' must be a whole number") from None


def filter_of(chosen: Mapping[str, str]) -> Filter:
    since = parse_moment(chosen["since"], "since", time.time_ns()) if "since" in chosen else None
    return Filter(
        since=max((start for start in (since, _number(chosen, "begin")) if start is not None), default=None),
        until=_number(chosen, "end"),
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
    return {
        "mistake": "",
        "count": count,
        "bars": charts.bars(histogram),
        "step": histogram.width,
        "entries": catalog.events(filter, PAGE_SIZE, offset),
        "offset": offset,
        "page": page,
        "pages": pages,
    }


def _fleet(catalog: Catalog) -> dict[str, Any]:
    now, vehicles = time.time_ns(), catalog.vehicles()
    rated = [(one, wording.health(one, now)) for one in vehicles]
    names = Counter(one.name for one in vehicles)
    return {
        "vehicles": sorted(rated, key=lambda pair: wording.TONES.index(pair[1].tone)),
        "namesakes": {name for name, count in names.items() if count > 1},
        "troubled": sum(health.tone in ("bad", "warn") for _, health in rated),
        **{name: sum(getattr(one, name) for one in vehicles) for name in ("events", "clips", "stored_clips")},
    }
