"""Sums up back-tests, as the plain values that `backtest --json` prints. docs/reference/commands.md explains them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.offline.backtest import Tally, Trial
from smart_recorder.offline.kept_bytes import KeptBytes

_HOUR = 3600 * SECOND
_QUANTILES = {"min": 0, "p10": 0.1, "median": 0.5, "p90": 0.9, "max": 1}
_EVENT_KEYS = "trigger", "description", "time", "begin", "end", "value", "skipped"


def figures(outcomes: Mapping[str, Trial | str], triggers: Sequence[str]) -> dict[str, Any]:
    """`outcomes` has each source's trial, or the text of its error."""
    sources = [
        {"source": source, **({"error": found} if isinstance(found, str) else _of_source(found, triggers))}
        for source, found in outcomes.items()
    ]
    trials = [found for found in outcomes.values() if isinstance(found, Trial)]
    return {**_of_trials(trials, triggers), "failed": len(outcomes) - len(trials), "sources": sources}


def _of_source(trial: Trial, triggers: Sequence[str]) -> dict[str, Any]:
    events = [{key: values[key] for key in _EVENT_KEYS} for values in map(asdict, trial.total.events)]
    rest = {"start": trial.start, "events": events, "warnings": trial.warnings, "damage": trial.damage}
    return {"error": None, **_of_trials([trial], triggers), **rest}


def _of_trials(trials: Sequence[Trial], triggers: Sequence[str]) -> dict[str, Any]:
    samples = [trial.sample_bytes for trial in trials]
    by_trigger = {name: [trial.triggers[name] for trial in trials if name in trial.triggers] for name in triggers}
    return {
        **_of_tallies([trial.total for trial in trials]),
        "sample_bytes": None if None in samples else sum(filter(None, samples)),
        "triggers": {name: {**_of_tallies(own), "values": _spread(own)} for name, own in by_trigger.items()},
    }


def _of_tallies(tallies: Sequence[Tally]) -> dict[str, Any]:
    events, kept = _events(tallies), sum((tally.kept for tally in tallies), KeptBytes())
    hours, by_hour = sum(tally.watched for tally in tallies) / _HOUR, Counter(e.time // _HOUR for e in events)
    skipped = Counter(event.skipped for event in events if event.skipped)
    return {
        "hours": hours,
        "firings": len(events),
        "per_hour": len(events) / hours if hours else None,
        "by_hour": {f"{np.datetime64(hour, 'h')}:00Z": count for hour, count in sorted(by_hour.items())},
        "within_budget": len(events) - skipped.total(),
        "skipped": dict(skipped),
        "bytes": None if kept.not_shown else kept.total,
        "large_bytes": None if kept.not_shown else kept.large,
        "bytes_shown": kept.total,
        "events_not_shown": kept.not_shown,
    }


def _spread(tallies: Sequence[Tally]) -> dict[str, float] | None:
    if not (values := [event.value for event in _events(tallies) if event.value is not None]):
        return None
    # Each is a value that occurred. Interpolating between two huge ones could overflow.
    values.sort()
    return {"count": len(values), **{key: values[round(at * (len(values) - 1))] for key, at in _QUANTILES.items()}}


def _events(tallies: Sequence[Tally]) -> list[Event]:
    return [event for tally in tallies for event in tally.events]
