"""`backtest --request`: asks the robots for the clips of the strongest firings."""

import ast
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from smart_recorder.config.schema import Config
from smart_recorder.core import formatting
from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.desk import orders as desk_orders
from smart_recorder.desk.catalog.catalog import Catalog, Filter, StoredRun, Vehicle
from smart_recorder.store import orders
from smart_recorder.store.orders import SpanRequest
from smart_recorder.triggers.base import Trigger
from smart_recorder.triggers.condition import Condition
from smart_recorder.triggers.expression.syntax import parse

_SAME_FIRING = SECOND // 2


class Firing(NamedTuple):
    catalog: Catalog
    run: StoredRun
    event: Event

    def __str__(self) -> str:
        return f"{self.event.trigger} at {formatting.moment(self.event.time)}"


def strongest(firings: Iterable[Firing], config: Config, count: int) -> list[Firing]:
    """The values of two triggers cannot be compared, so they take turns, the higher priority first."""
    triggers = {spec.settings.name: spec.settings for spec in config.triggers}
    by_trigger: dict[str, list[Firing]] = {}
    for firing in firings:
        by_trigger.setdefault(firing.event.trigger, []).append(firing)
    ranked = []
    for name, own in by_trigger.items():
        sign = _direction(triggers.get(name))
        own.sort(key=lambda firing: _weakness(firing.event, sign))
        ranked += [((place, -firing.event.priority, name), firing) for place, firing in enumerate(own)]
    return [firing for _, firing in sorted(ranked, key=lambda pair: pair[0])[:count]]


def _weakness(event: Event, sign: int) -> tuple[bool, float, int]:
    value = event.value or 0.0
    return event.value is None, -(sign * value if sign else abs(value)), -event.time


def _direction(trigger: Trigger | None) -> int:
    """Returns 1 if a higher value is stronger, -1 if a lower one is, and 0 if it is the size that counts."""
    if not isinstance(trigger, Condition) or trigger.value:
        return 0
    comparisons = [node for node in ast.walk(parse(trigger.when)) if isinstance(node, ast.Compare)]
    if not comparisons:
        return 0
    first = min(comparisons, key=lambda node: (node.lineno, node.col_offset))
    signs: Mapping[type, int] = {ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}
    sign = signs.get(type(first.ops[0]), 0)
    is_mirrored = not any(isinstance(node, ast.Name) for node in ast.walk(first.left))
    return -sign if is_mirrored else sign


def request(firing: Firing, vehicle: Vehicle) -> str:
    """Asks for the firing's clip unless that has been done, and says which. Raises InputError if it cannot."""
    catalog, run, event = firing
    near = Filter(event.time - _SAME_FIRING, event.time + _SAME_FIRING, triggers=(event.trigger,), robot=run.robot)
    for entry in catalog.events(near):
        if entry.state == "stored":
            return f"is in the store as {entry.event.id}"
        if entry.can_be_requested and not desk_orders.why_not_taken(vehicle, orders.CLIP):
            catalog.request(entry)
            return f"is on its way as {entry.event.id}"
    span = SpanRequest(
        time=event.time,
        begin=max(event.begin, 0),
        end=event.end,
        trigger=event.trigger,
        description=event.description,
        keep=event.keep,
        value=event.value,
        run=run.name,
    )
    for status in catalog.placed_orders(run.robot):
        if not isinstance(old := status.order, SpanRequest) or (old.run, old.trigger) != (span.run, span.trigger):
            continue
        if old.time == span.time:
            if not (answer := status.answers.get(run.robot)):
                return f"was requested before: {desk_orders.why_waiting(vehicle, orders.SPAN)}"
            if answer.outcome not in (orders.REFUSED, orders.FAILED):
                return f"was requested before: {answer.message}"
            catalog.withdraw(status.placed)
    desk_orders.place(catalog, vehicle, span)
    return "is requested"
