"""Restores one run: its events, its continuous bag and its clips. Each step is short, and safe to repeat."""

import itertools
import logging
import secrets
import shutil
import time
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import NamedTuple

from smart_recorder.clips.events import admit, event_line, events_in
from smart_recorder.clips.layout import CLIPS, CONTINUOUS, EVENTS_FILE
from smart_recorder.clips.plan import ClipPlan, SteadyEvent, plan_clips
from smart_recorder.clips.trigger_log import TriggerLog
from smart_recorder.clips.writer import clip_name
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import PRIORITY_UNCLEAN_SHUTDOWN, Event
from smart_recorder.core.topics import INTERVALS_TOPIC
from smart_recorder.core.units import FOREVER, SECOND, nanoseconds
from smart_recorder.restorer.clip_job import write_clip
from smart_recorder.restorer.continuous import Continuous
from smart_recorder.restorer.journal import Journal, read_lines
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.index import Position, Segment, Spool, frames_from
from smart_recorder.spool.resets import fired_before_reset
from smart_recorder.triggers.ids import has_content_id, scoped

log = logging.getLogger(__name__)

_SYNC_PERIOD = 0.5
_CLIP_SLICE = 0.2
_MAX_REFUSED = 10_000


class FinishedClip(NamedTuple):
    path: Path
    events: list[Event]
    size: int
    complete: bool


class Run:
    def __init__(
        self,
        name: str,
        output: OutputFolder,
        spool: Spool,
        config: Config,
        trigger_log: TriggerLog,
        is_known: Callable[[Event], bool],
    ) -> None:
        self.name = name
        self.folder = output.root / name
        self.state = output.state / name
        self.journal = Journal(self.state / "journal.jsonl")
        self.segments: list[Segment] = []
        self.has_ended = False
        self.before_reset: Run | None = None  # the run that a simulation reset ended, while it takes late events
        self.refused: set[str] = set()
        self._spool, self._config, self._trigger_log = spool, config, trigger_log
        self._scanned = self._copied = self._synced = (-1, 0)
        self._synced_at = 0.0
        self._listed: set[str] | None = None
        self._continuous: Continuous | None = None
        self._job: tuple[str, ClipPlan, Generator[None, None, bool]] | None = None
        self._plans: list[ClipPlan] | None = None
        self._is_known = is_known
        if not self.journal.begun and (self.folder / EVENTS_FILE).exists():  # as in a copy without the hidden folder
            log.warning("%s has no journal, so it is left as it is", self.folder)
            self.journal.finished = True

    @property
    def newest(self) -> tuple[int, int] | None:
        """The steady time that the spool has reached, and the offset there."""
        frame = next((segment.frames[-1] for segment in reversed(self.segments) if segment.frames), None)
        return (frame.end + frame.offset, frame.offset) if frame else None

    @property
    def plans(self) -> list[ClipPlan]:
        """The clips still to be finished. One that is being written takes no more events."""
        if self._plans is None:
            taken = {event.id for event in self._job[1].events} if self._job else set()
            waiting = (steady for key, steady in self.journal.pending.items() if key not in taken)
            self._plans = plan_clips(waiting, nanoseconds(self._config.max_clip_time))
        return [self._job[1], *self._plans] if self._job else self._plans

    @property
    def writing_priority(self) -> int:
        """That of the clip being written."""
        return self._job[1].priority if self._job else FOREVER

    def is_restored(self, segment: Segment) -> bool:
        """Whether the segment's events are journaled and its small topics durable."""
        end = segment.sequence, len(segment.frames)
        copied = not self._config.keeps_small_topics or self._synced >= end
        return self.journal.finished or not segment.frames or (self._scanned >= end and copied)

    def scan_events(self) -> None:
        """Journals the events that are new in the spool."""
        found: list[tuple[Event, int, int]] = []
        position: Position = self._scanned
        for segment, frame, after in frames_from(self.segments, self._scanned):
            position = after
            intervals = segment.read(frame, lambda channel: channel.topic == INTERVALS_TOPIC)
            found += [(event, message.time, frame.offset) for event, message in events_in(intervals, log.warning)]
        self.add_events([*found, *self._unclean_stops()])
        self._scanned = position

    def add_events(self, events: Iterable[tuple[Event, int, int]]) -> None:
        """Takes each event with the time it was received and the offset of that epoch."""
        new: dict[str, SteadyEvent] = {}
        for event, received, offset in events:
            earlier = self.before_reset
            if earlier and fired_before_reset(event, received, earlier.segments, self.segments):
                earlier.add_events([(event, event.time, offset)])
                continue
            if self._is_repeat(event) or event.id in new or event.id in self.refused:
                continue
            try:
                admitted = admit(scoped(event, secrets.token_hex(8)), received, self._config)
            except InputError as error:
                log.warning("refused the interval from %r: %s", event.trigger, error)
                if len(self.refused) >= _MAX_REFUSED:
                    self.refused.clear()
                self.refused.add(event.id)
                continue
            if (admitted.begin, admitted.end) != (event.begin, event.end):
                log.warning("shortened the interval from %r to what the spool can serve", event.trigger)
            new[event.id] = SteadyEvent(admitted, offset)
        if new:
            self.journal.add_events(list(new.values()))
            self._plans = None
            for steady in new.values():
                log.info("event %r: %r", steady.event.trigger, steady.event.description)
        self._list_events()

    def copy_small_topics(self) -> bool:
        """Does one batch. Returns whether there is more."""
        if not self._config.keeps_small_topics and not self.journal.continuous:
            return False
        try:
            return self._copy_batch()
        except OSError:
            self._drop_continuous()
            raise

    def work_on_clips(self) -> bool:
        """Returns whether there is more to do at once."""
        if self._job is None and not self._start_clip():
            return False
        assert self._job
        name, plan, job = self._job
        deadline = time.monotonic() + _CLIP_SLICE
        try:
            try:
                while time.monotonic() < deadline:
                    next(job)
                return True
            except StopIteration as result:
                self.journal.add_clip(name, plan.events, complete=result.value)
        except BaseException:
            self._job = self._plans = None
            raise
        self._job = self._plans = None
        return True

    def deliver_clips(self) -> list[FinishedClip]:
        """Moves whole drafts into place. A clip is returned until the journal has its announcement."""
        delivered = []
        for name, facts in self.journal.unannounced.items():
            draft, path = self.state / CLIPS / name, self.folder / CLIPS / name
            if draft.exists():
                files.make_folder(path.parent)
                files.move(draft, path)
            delivered.append(FinishedClip(path, facts["events"], files.size_of(path), facts["complete"]))
        return delivered

    def finish(self) -> None:
        """Closes the books, if the run has ended and nothing is left to do."""
        journal = self.journal
        idle = not (journal.pending or journal.unannounced or journal.unlisted or journal.pending_hooks)
        if self.has_ended and idle and all(map(self.is_restored, self.segments)):
            self.close()
            if not self.journal.continuous or self.journal.continuous["open_index"] is None:
                self.journal.finish()

    def close(self) -> None:
        if self._job:
            self._job[2].close()
            self._job = self._plans = None
        if self._continuous:
            try:
                self._continuous.close()
            finally:
                self._drop_continuous()

    def _is_repeat(self, event: Event) -> bool:
        """Simulated time comes round again, so there the same content in another run is another event."""
        if has_content_id(event) and self.segments and self.segments[-1].clock == "sim":
            return event.id in self.journal.ids
        return self._is_known(event)

    def _unclean_stops(self) -> list[tuple[Event, int, int]]:
        settings = self._config.unclean_shutdown
        sessions = [list(group) for _, group in itertools.groupby(self.segments, lambda segment: segment.session)]
        stops = []
        for session in sessions if self.has_ended else sessions[:-1]:
            last = next((segment.frames[-1] for segment in reversed(session) if segment.frames), None)
            if settings.enabled and last and not any(segment.ends_run for segment in session):
                begin = last.end - nanoseconds(min(settings.backward_time, self._config.max_backward_time))
                text = "unclean_shutdown", "the recorder stopped without its end mark"
                event = Event(f"stop-{session[0].session}", *text, last.end, begin, last.end, PRIORITY_UNCLEAN_SHUTDOWN)
                stops.append((event, last.end, last.offset))
        return stops

    def _list_events(self) -> None:
        path = self.folder / EVENTS_FILE
        if self._listed is None:
            self.journal.begin()
            files.make_folder(self.folder / CLIPS)
            files.append_lines(path, [])
            self._listed = {line["id"] for line in read_lines(path)}
        if events := [event for event in self.journal.unlisted if event.id not in self._listed]:
            files.make_folder(self.folder)
            files.append_lines(path, map(event_line, events))
            self._trigger_log.append(events)
        self.journal.unlisted, self._listed = [], set()

    def _copy_batch(self) -> bool:
        if self._continuous is None:
            scratch = self.state / "salvage"
            self._continuous = Continuous(self.folder / CONTINUOUS, scratch, self.journal, self._config.output)
        limit, more, copied_time = None, False, 0
        for segment, frame, after in frames_from(self.segments, self._copied):
            limit = limit or frame.end + frame.offset + nanoseconds(self._config.min_restore_chunk)
            if more := frame.start + frame.offset > limit:
                break
            known = len(segment.damage)
            for message in segment.read(frame, lambda channel: not channel.large):
                self._continuous.write(message, frame.epoch)
            for damage in segment.damage[known:]:
                log.error("%s, byte %d: %s", segment.path, damage.position, damage.cause)
            self._copied = after
            copied_time += frame.end - frame.start
        is_due = self.has_ended or max(copied_time / SECOND, time.monotonic() - self._synced_at) >= _SYNC_PERIOD
        if is_due and self._synced != self._copied:
            self._continuous.sync()
            self._synced, self._synced_at = self._copied, time.monotonic()
        return more

    def _drop_continuous(self) -> None:
        if self._continuous:
            self._continuous.abort()
        self._continuous, self._copied = None, (-1, 0)

    def _start_clip(self) -> bool:
        newest = self.newest
        ready = [plan for plan in self.plans if self.has_ended or (newest and newest[0] > plan.end)]
        if not ready or self.journal.unannounced:
            return False
        plan = max(ready, key=lambda plan: plan.priority)
        name = clip_name(plan, lambda name: name in self.journal.clip_names or (self.folder / CLIPS / name).exists())
        drafts = self.state / CLIPS
        shutil.rmtree(drafts, ignore_errors=True)
        job = write_clip(drafts / name, plan, self._spool, self.name, self.journal.evictions, self._config.output)
        self._job, self._plans = (name, plan, job), None
        return True
