"""Holds the events that came by a topic or a service, until the journal has them."""

import queue
import time
from collections.abc import Callable
from typing import NamedTuple

from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.restorer.events.intake import Arrival
from smart_recorder.restorer.run import Run
from smart_recorder.triggers.budget import Budget

_SPOOL_TIMEOUT = SECOND  # the spool's copy of an event is better, since it says which epoch the event belongs to
_MAX_WAITING = 10_000


class _Submitted(NamedTuple):
    event: Event
    steady: int
    on_durable: Callable[[], None] | None
    budget: Budget | None


class Inbox:
    """Any thread may call `put`."""

    def __init__(self, is_redelivered: Callable[[Arrival], bool]) -> None:
        self.waiting: list[_Submitted] = []
        self._new: queue.SimpleQueue[_Submitted] = queue.SimpleQueue()
        self._is_redelivered = is_redelivered

    def put(self, event: Event, on_durable: Callable[[], None] | None, budget: Budget | None) -> None:
        self._new.put(_Submitted(event, time.monotonic_ns(), on_durable, budget))

    def journal(self, run: Run | None, *, final: bool) -> None:
        """Gives the run that is being recorded the events that have not come through the spool in time."""
        while not self._new.empty():
            self.waiting.append(self._new.get())
        self.waiting = self.waiting[-_MAX_WAITING:]
        if not run or not run.newest or run.journal.finished:
            return
        reached, offset = run.newest
        arrivals = []
        for submitted in self.waiting:
            is_due = final or time.monotonic_ns() - submitted.steady > _SPOOL_TIMEOUT
            if is_due and not self._is_journaled(submitted, run):
                steady = reached if run.segments[-1].clock == "sim" else submitted.steady
                arrivals.append(Arrival(submitted.event, steady - offset, offset, budget=submitted.budget))
        run.events.add(arrivals)

    def confirm(self, run: Run | None) -> None:
        """Tells the senders of the events that are journaled, and forgets those and the refused ones."""
        refused = run.events.refused if run else ()
        waiting = []
        for submitted in self.waiting:
            if self._is_journaled(submitted, run):
                if submitted.on_durable:
                    submitted.on_durable()
            elif submitted.event.id not in refused:
                waiting.append(submitted)
        self.waiting = waiting

    def _is_journaled(self, submitted: _Submitted, run: Run | None) -> bool:
        event = submitted.event
        if run and event.id in run.journal.ids:
            return not (submitted.budget and run.journal.takes_details(event.id))
        return self._is_redelivered(Arrival(event, 0, 0))
