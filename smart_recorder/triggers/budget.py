"""Decides which events get a clip, by `max_per_day` and `probability`. Live, offline and back-tests all ask here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.triggers.ids import digest
from smart_recorder.triggers.spec import TriggerSpec

DAY = 86400 * SECOND


class Budget(NamedTuple):
    max_per_day: int | None = None
    probability: float = 1.0


UNLIMITED = Budget()


def budgets_of(specs: Iterable[TriggerSpec]) -> dict[str, Budget]:
    """By name, since that is all that an event says of its trigger."""
    budgets: dict[str, Budget] = {}
    for trigger in (spec.settings for spec in specs if spec.settings.enabled):
        budget = Budget(trigger.max_per_day, trigger.probability)
        if budgets.setdefault(trigger.name, budget) != budget:
            raise InputError(
                f"two triggers are named '{trigger.name}', but differ in max_per_day or probability; "
                "give each a name of its own"
            )
    return budgets


def skip_reason(event: Event, budget: Budget, kept: Sequence[int], now: int) -> str | None:
    """The key that denies the event a clip, if one does.

    `kept` has the times of the trigger's earlier events that got one, in order and on the same clock as `now`.
    """
    # Not from the id, which changes with the path of the source.
    if int(digest(event.trigger, event.time, event.description), 16) >= budget.probability * 16**16:
        return "probability"
    limit = budget.max_per_day
    if limit is not None and len(kept) >= limit and (limit == 0 or now - kept[-limit] < DAY):
        return "max_per_day"
    return None


def apply_budgets(events: Iterable[Event], specs: Iterable[TriggerSpec]) -> list[Event]:
    """The events of one recording in time order, with `skipped` set on those that get no clip."""
    budgets, decided = budgets_of(specs), []
    kept: dict[str, list[int]] = defaultdict(list)
    for event in sorted(events, key=attrgetter("time")):
        reason = skip_reason(event, budgets.get(event.trigger, UNLIMITED), kept[event.trigger], event.time)
        decided.append(replace(event, skipped=reason) if reason else event)
        if not reason:
            kept[event.trigger].append(event.time)
    return decided
