"""Drives the restoring of every run in an output folder."""

import itertools
import logging
import queue
import shutil
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from smart_recorder.clips.trigger_log import TriggerLog
from smart_recorder.config.schema import SMALL_TOPICS_WARNING, Config
from smart_recorder.core.errors import Error
from smart_recorder.core.model import Event
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.restorer.hooks import ClipHooks
from smart_recorder.restorer.pruning import Pruner
from smart_recorder.restorer.ram_backup import RamBackup
from smart_recorder.restorer.retention import Retention
from smart_recorder.restorer.run import FinishedClip, Run
from smart_recorder.restorer.snapshot import Snapshot, pre_roll_held, pre_roll_warning
from smart_recorder.spool.folders import RUN_NAME, OutputFolder
from smart_recorder.spool.index import Spool
from smart_recorder.spool.resets import LATE_EVENT_WAIT, is_reset_between

log = logging.getLogger(__name__)

_RETRY_PERIOD = 1.0
_SPOOL_TIMEOUT = SECOND  # the spool's copy of an event is better, since it says which epoch the event belongs to
_RETENTION_PERIOD = 1.0
_HOOK_TIMEOUT = 0.1
_MAX_SUBMITTED = 10_000
_PRESSURE_MEMORY = 15.0


class _Submitted(NamedTuple):
    event: Event
    steady: int
    on_durable: Callable[[], None] | None


class Restorer:
    """One thread calls `step`. Any thread may call `submit` and read `snapshot`."""

    def __init__(self, config: Config, output: OutputFolder, announce: Callable[[FinishedClip], None]) -> None:
        self.snapshot = Snapshot(sim_time=0 if config.use_sim_time else None, taken_at=time.monotonic())
        self._config, self._output, self._announce = config, output, announce
        self._spool = Spool(output)
        self._pruner = Pruner(config, output, self._spool)
        self._ram_backup = RamBackup(output, self._spool)
        self._retention = Retention(output, config.output)
        self._retention_due = 0.0
        self._hooks = ClipHooks(config.on_clip)
        self._trigger_log = TriggerLog(config.trigger_log_file_path)
        self._runs: dict[str, Run] = {}
        self._open_until: dict[str, float] = {}
        self._inbox: queue.SimpleQueue[_Submitted] = queue.SimpleQueue()
        self._submitted: list[_Submitted] = []
        self._errors: dict[str, tuple[str, float]] = {}
        self._first_seen: tuple[str, int] | None = None
        self._pressure = "", -_PRESSURE_MEMORY
        if not config.keeps_small_topics:
            log.warning(SMALL_TOPICS_WARNING)

    def submit(self, event: Event, on_durable: Callable[[], None] | None = None) -> None:
        """Takes an event that came by the topic. The same one will usually come through the spool too."""
        self._inbox.put(_Submitted(event, time.monotonic_ns(), on_durable))

    def step(self, *, final: bool = False) -> bool:
        """Returns whether there is more to do at once. `final` says that no recorder is running."""
        self._attempt("read the spool", lambda: self._refresh(final))
        runs = [run for run in self._runs.values() if not run.journal.finished]
        busy = False
        for run in runs:
            self._attempt(f"journal events of {run.name}", run.scan_events)
        self._attempt("journal events", lambda: self._journal_submitted(final))
        self._attempt("copy pre-roll from the RAM disk", lambda: self._secure_events(runs))
        for run in runs:
            busy |= self._attempt(f"write {run.folder}/continuous", run.copy_small_topics)
        for run in runs:
            if self._attempt(f"write a clip in {run.folder}", partial(self._work_on_clips, run)):
                busy = True
                break
        timeout = _HOOK_TIMEOUT if final and not busy else 0
        busy |= self._attempt("run on_clip", lambda: self._hooks.step(runs, timeout=timeout)) and final
        for run in runs:
            if final or (run is not self._live_run and time.monotonic() >= self._open_until.get(run.name, 0)):
                self._attempt(f"finish {run.folder}", run.finish)
        if busy or final or time.monotonic() >= self._retention_due:
            self._attempt("make room", self._make_room)
        self._attempt("prune the spool", self._prune)
        self.snapshot = self._take_snapshot()
        return busy

    def close(self) -> list[str]:
        """Returns a line for each piece of work that is left."""
        left = []
        for run in self._runs.values():
            if not run.journal.finished:
                left += [f"the {plan.events[0].trigger!r} clip of {run.folder}" for plan in run.plans]
                left += [f"on_clip for {name}" for name in run.journal.pending_hooks if self._config.on_clip]
                if not all(map(run.is_restored, run.segments)):
                    left.append(f"the end of {run.folder}/continuous")
                self._errors.pop(f"finish {run.folder}", None)
                self._attempt(f"finish {run.folder}", run.close)
        return left + [message for message, _ in self._errors.values()]

    @property
    def _live_run(self) -> Run | None:
        return self._runs.get(self._spool.segments[-1].run) if self._spool.segments else None

    def _attempt(self, task: str, action: Callable[[], bool | None]) -> bool:
        """A failing disk or a damaged file holds up only the task that met it, and that is tried again."""
        message, retry_at = self._errors.get(task, ("", 0.0))
        if time.monotonic() < retry_at:
            return False
        try:
            busy = bool(action())
        except (OSError, Error) as error:
            cause = getattr(error, "strerror", None) or error
            self._errors[task] = f"cannot {task}: {cause}", time.monotonic() + _RETRY_PERIOD
            if self._errors[task][0] != message:
                log.error(self._errors[task][0])
            return False
        self._errors.pop(task, None)
        return busy

    def _refresh(self, final: bool) -> None:
        self._spool.refresh(final=final)
        names = [path.name for path in sorted(self._output.state.iterdir()) if RUN_NAME.fullmatch(path.name)]
        for name in dict.fromkeys([*names, *(segment.run for segment in self._spool.segments if segment.run)]):
            if name not in self._runs:
                self._runs[name] = Run(
                    name, self._output, self._spool, self._config, self._trigger_log, self._is_journaled
                )
        live = self._live_run
        for run in self._runs.values():
            run.segments = self._spool.of_run(run.name)
            run.has_ended = final or (run.segments[-1].ends_run if run is live else live is not None)
        self._first_seen = self._first_seen or self._spool_end
        self._link_resets()

    def _link_resets(self) -> None:
        """Keeps a run that a simulation reset ended open for the events that are still on their way."""
        open_until = {}
        for earlier, later in itertools.pairwise(self._runs.values()):
            later.before_reset = None
            if not earlier.journal.finished and is_reset_between(earlier.segments, later.segments):
                later.before_reset = earlier
                open_until[earlier.name] = self._open_until.get(earlier.name, time.monotonic() + LATE_EVENT_WAIT)
        self._open_until = open_until

    @property
    def _spool_end(self) -> tuple[str, int]:
        last = self._spool.segments[-1] if self._spool.segments else None
        return (last.path.name, last.size) if last else ("", 0)

    def _journal_submitted(self, final: bool) -> None:
        while not self._inbox.empty():
            self._submitted.append(self._inbox.get())
        self._submitted = self._submitted[-_MAX_SUBMITTED:]
        run, now = self._live_run, time.monotonic_ns()
        # Until the spool grows, its last run is one from before this start.
        if run and run.newest and not run.journal.finished and self._spool_end != self._first_seen:
            steady, offset = run.newest
            is_sim = run.segments[-1].clock == "sim"
            run.add_events(
                (submitted.event, (steady if is_sim else submitted.steady) - offset, offset)
                for submitted in self._submitted
                if (final or now - submitted.steady > _SPOOL_TIMEOUT) and not self._is_journaled(submitted.event)
            )

    def _secure_events(self, runs: list[Run]) -> None:
        self._ram_backup.update(runs)
        run = self._live_run
        for submitted in self._submitted:
            if submitted.on_durable and self._is_journaled(submitted.event):
                submitted.on_durable()
        refused = run.refused if run else ()
        self._submitted = [h for h in self._submitted if not self._is_journaled(h.event) and h.event.id not in refused]

    def _is_journaled(self, event: Event) -> bool:
        return any(event.id in run.journal.ids for run in self._runs.values())

    def _work_on_clips(self, run: Run) -> bool:
        busy = run.work_on_clips()
        for clip in run.deliver_clips():
            log.info("finished %s", clip.path)
            self._announce(clip)
            run.journal.add_announcement(clip.path.name)
            busy = True
        return busy

    def _make_room(self) -> None:
        self._retention_due = time.monotonic() + _RETENTION_PERIOD
        self._retention.enforce(min((run.writing_priority for run in self._runs.values()), default=FOREVER))

    def _prune(self) -> None:
        if cause := self._pruner.prune(self._runs):
            self._pressure = cause, time.monotonic()
        for run in list(self._runs.values()):
            if run.journal.finished and not run.segments:
                shutil.rmtree(run.state, ignore_errors=True)
                del self._runs[run.name]

    def _sim_time(self) -> int | None:
        """None on the wall clock, and 0 before the first /clock."""
        run = self._live_run
        if run and run.newest and self._spool_end != self._first_seen:
            return run.newest[0] if run.segments[-1].clock == "sim" else None
        return self.snapshot.sim_time

    def _take_snapshot(self) -> Snapshot:
        run = self._live_run
        segments, (cause, when) = run.segments if run else [], self._pressure
        pressure = cause if time.monotonic() - when < _PRESSURE_MEMORY else ""
        warnings = pre_roll_warning(segments, self._config, pressure), self._retention.warning
        return Snapshot(
            run=str(run.folder) if run else "",
            sim_time=self._sim_time(),
            pre_roll=pre_roll_held(segments),
            pending_clips=sum(len(run.plans) for run in self._runs.values()),
            spool_bytes=sum(segment.size for segment in self._spool.segments),
            error="; ".join(message for message, _ in self._errors.values()),
            warnings=tuple(filter(None, warnings)),
            taken_at=time.monotonic(),
        )
