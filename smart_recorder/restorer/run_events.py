"""Takes a run's events from the spool into its journal."""

import itertools
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from smart_recorder.clips.events import DETAILS_TIMEOUT, admit, awaits_details, events_in, read_events
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import PRIORITY_UNCLEAN_SHUTDOWN, Event
from smart_recorder.core.topics import EVENT_TOPICS, STATIC_INFO_TOPIC, recorded_namespaces
from smart_recorder.core.units import FOREVER, nanoseconds
from smart_recorder.restorer.budget_ledger import BudgetLedger, Moment
from smart_recorder.restorer.event_facts import locate_events, recorded_vehicle
from smart_recorder.restorer.journal import Begun, Entry, EventAdded, EventPublished, Journal
from smart_recorder.restorer.problems import Problems
from smart_recorder.runs.layout import EVENTS_FILE
from smart_recorder.spool.index import Position, Segment, Spool, frames_from
from smart_recorder.spool.resets import fired_before_reset
from smart_recorder.triggers.budget import Budget
from smart_recorder.triggers.ids import has_content_id, is_paired, scoped, unscoped_id

log = logging.getLogger(__name__)

_MAX_REFUSED = 10_000


class Arrival(NamedTuple):
    """An event, when it was received, and the offset of that epoch."""

    event: Event
    received: int
    offset: int
    sim_publish_time: int | None = None  # on the wall clock, an event's own times tell it from any other
    budget: Budget | None = None  # only EventDetails has one

    @property
    def awaits_details(self) -> bool:
        return awaits_details(self.event, self.budget)


class BeforeReset(NamedTuple):
    """The run that a simulation reset ended, while it takes late events, and the segments on each side."""

    events: "RunEvents"
    earlier: Sequence[Segment]
    later: Sequence[Segment]


def is_redelivery(arrival: Arrival, journal: Journal) -> bool:
    """Whether this very message is in another run's journal. A re-run simulation repeats ids, and times too."""
    known = journal.events.get(arrival.event.id)
    if known is None:
        return False
    sent = journal.publish_times.get(arrival.event.id)
    if arrival.sim_publish_time is not None and (sent is not None or has_content_id(arrival.event)):
        return sent == arrival.sim_publish_time
    return known.time == arrival.event.time or known.end == arrival.event.end  # `admit` may have changed one


class RunEvents:
    def __init__(
        self,
        folder: Path,
        journal: Journal,
        config: Config,
        spool: Spool,
        ledger: BudgetLedger,
        problems: Problems,
        is_redelivered: Callable[[Arrival], bool],
    ) -> None:
        self.refused: set[str] = set()
        self.before_reset: BeforeReset | None = None
        self._read_up_to: Position = (-1, 0)
        self._held: list[tuple[Position, Arrival]] = []  # Intervals whose details have not come yet
        self._path, self._journal, self._config = folder / EVENTS_FILE, journal, config
        self._run, self._spool, self._ledger = folder.name, spool, ledger
        self._problems, self._is_redelivered = problems, is_redelivered

    @property
    def scanned(self) -> Position:
        """All events before this place are journaled. The spool keeps the rest, so a crash loses no held Interval."""
        return self._held[0][0] if self._held else self._read_up_to

    def scan(self, segments: Sequence[Segment], *, has_ended: bool) -> None:
        """Journals the events that are new in the spool."""
        found, position, reached = list(self._held), self._read_up_to, -FOREVER
        namespace = self._namespace(segments, has_ended)
        topics = [namespace + name for name in EVENT_TOPICS]
        for segment, frame, after in frames_from(segments, self._read_up_to):
            messages = segment.read(frame, lambda channel: channel.topic in topics)
            for event, budget, message in events_in(messages, log.warning):
                # A paired id is never repeated, and its two messages were sent at different times.
                sent = message.publish_time if segment.clock == "sim" and not is_paired(event) else None
                found.append((position, Arrival(event, message.time, frame.offset, sent, budget)))
            position, reached = after, frame.end + frame.offset

        def waits(arrival: Arrival) -> bool:
            is_recent = reached - (arrival.received + arrival.offset) <= DETAILS_TIMEOUT
            return arrival.awaits_details and is_recent and not has_ended

        self.add([*(arrival for _, arrival in found if not waits(arrival)), *self._unclean_stops(segments, has_ended)])
        self._held = [(at, arrival) for at, arrival in found if waits(arrival) and not self._is_known(arrival)]
        self._read_up_to = position

    def add(self, arrivals: Iterable[Arrival]) -> None:
        journal = self._journal
        new: dict[str, EventAdded] = {}
        published: dict[str, EventPublished] = {}
        for arrival in sorted(arrivals, key=lambda arrival: arrival.awaits_details):
            key, reset = arrival.event.id, self.before_reset
            if reset and fired_before_reset(arrival.event, arrival.received, reset.earlier, reset.later):
                reset.events.add([arrival._replace(received=arrival.event.time)])
                continue
            if key not in journal.ids and key not in new:
                if self._is_known(arrival) or not (event := self._admit(arrival)):
                    continue
                new[key] = EventAdded(self._described(event, arrival), arrival.offset)
            if arrival.sim_publish_time is not None and key not in journal.publish_times:
                published.setdefault(key, EventPublished(key, arrival.sim_publish_time))
        entries: list[Entry] = [] if journal.begun else [Begun()]
        if new:
            self._ledger.save()  # first, so that a crash cannot make a clip free
        journal.add(*entries, *new.values(), *published.values())
        for entry in new.values():
            event = entry.event
            log.info(
                "event %r: %r%s", event.trigger, event.description, f" (no clip: {event.skipped})" * bool(event.skipped)
            )

    def reconfigure(self, config: Config) -> None:
        self._config = config

    def locate(self, segments: Sequence[Segment], reached: int, *, has_ended: bool) -> None:
        if self._journal.unlocated:
            locate_events(
                self._journal, segments, FOREVER if has_ended else reached, self._namespace(segments, has_ended)
            )

    def _described(self, event: Event, arrival: Arrival) -> Event:
        """With its vehicle and run, and with what its budget says."""
        skipped = None
        if arrival.budget and (segments := self._spool.of_run(self._run)):
            steady = min(event.time, arrival.received) + arrival.offset
            moment = Moment.of(segments[-1], steady, arrival.offset)
            skipped = self._ledger.decide(event, f"{self._run}/{arrival.event.id}", arrival.budget, moment)
        return replace(event, skipped=skipped, vehicle=self._vehicle, run=self._run)

    @cached_property
    def _vehicle(self) -> str:
        return recorded_vehicle(self._spool.with_latched_cache(self._run), self._config)

    def _is_known(self, arrival: Arrival) -> bool:
        key = arrival.event.id
        return key in self._journal.ids or key in self.refused or self._is_redelivered(arrival)

    def _namespace(self, segments: Sequence[Segment], has_ended: bool) -> str:
        """A run that was left unfinished may have been recorded in another namespace than today's."""
        topics = {channel.topic for segment in segments for channel in segment.channels.values()} if has_ended else ()
        return next(iter(recorded_namespaces(topics, (STATIC_INFO_TOPIC,))), self._config.namespace)

    def _with_stored_id(self, event: Event) -> Event:
        """An event whose line the journal has lost keeps the id under which it is listed."""
        if self._journal.damage and event.id in self._listed_ids:
            return replace(event, id=self._listed_ids[event.id])
        return scoped(event, secrets.token_hex(8))

    @cached_property
    def _listed_ids(self) -> dict[str, str]:
        events = read_events(self._path, self._problems.report) if self._path.is_file() else ()
        return {unscoped_id(event.id): event.id for event in events}

    def _admit(self, arrival: Arrival) -> Event | None:
        event = arrival.event
        try:
            admitted = admit(self._with_stored_id(event), arrival.received, self._config)
        except InputError as error:
            log.warning("refused the interval from %r: %s", event.trigger, error)
            if len(self.refused) >= _MAX_REFUSED:
                self.refused.clear()
            self.refused.add(event.id)
            return None
        if (admitted.begin, admitted.end) != (event.begin, event.end):
            log.warning("shortened the interval from %r to what the spool can serve", event.trigger)
        return admitted

    def _unclean_stops(self, segments: Sequence[Segment], has_ended: bool) -> Iterator[Arrival]:
        settings = self._config.unclean_shutdown
        sessions = [list(group) for _, group in itertools.groupby(segments, lambda segment: segment.session)]
        for session in sessions if has_ended else sessions[:-1]:
            last = next((segment.frames[-1] for segment in reversed(session) if segment.frames), None)
            if settings.enabled and last and not any(segment.ends_run for segment in session):
                begin = last.end - nanoseconds(min(settings.backward_time, self._config.max_backward_time))
                text = "unclean_shutdown", "the recorder stopped without its end mark"
                event = Event(f"stop-{session[0].session}", *text, last.end, begin, last.end, PRIORITY_UNCLEAN_SHUTDOWN)
                yield Arrival(event, last.end, last.offset)
