"""Runs the `on_clip` command for each finished clip, one at a time and by priority, until it succeeds."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from smart_recorder.restorer.hook_retries import HookRetries
from smart_recorder.restorer.journal import HookDone
from smart_recorder.restorer.run import Run
from smart_recorder.runs.layout import CLIPS
from smart_recorder.runs.record import RunRecords

log = logging.getLogger(__name__)

PLACEHOLDER = "{clip}"
TIME_LIMIT = 3600.0


class _Turn(NamedTuple):
    key: str  # run/clip
    priority: int
    run: Run | None = None  # if its journal still waits for the first attempt

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]


def _first_turns(runs: Iterable[Run]) -> list[_Turn]:
    return [
        _Turn(f"{run.name}/{name}", priority, run)
        for run in runs
        if not run.journal.finished
        for name, priority in run.journal.pending_hooks.items()
    ]


class ClipHooks:
    def __init__(self, command: Sequence[str], root: Path, records: RunRecords) -> None:
        self._command = (
            command if any(PLACEHOLDER in word for word in command) or not command else [*command, PLACEHOLDER]
        )
        self._root = root
        self._retries = HookRetries(records)
        self._running: tuple[_Turn, subprocess.Popen[bytes], float] | None = None
        self.failed: set[str] = set()

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def waiting(self, runs: Iterable[Run]) -> set[str]:
        """Returns each `run/clip` for which the command has not succeeded yet."""
        return {*self._retries.priorities, *(turn.key for turn in _first_turns(runs))} if self._command else set()

    def step(self, runs: Iterable[Run], *, timeout: float, final: bool) -> bool:
        """Waits up to `timeout` for the command at hand. Returns whether one is running."""
        if self._running:
            turn, process, started = self._running
            if time.monotonic() - started > TIME_LIMIT and process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
            if process.returncode is None:
                return True
            if process.returncode:
                self._fail(turn, f"on_clip ended with status {process.returncode} for {turn.name}")
            else:
                self._retries.remove(turn.key, succeeded=True)
            self._record(turn)
            self._running = None
        turns = {turn.key: turn for turn in _first_turns(runs)}
        for key, priority in self._retries.due(may_begin_round=not final).items() if self._command else ():
            turns.setdefault(key, _Turn(key, priority))
        for turn in sorted(turns.values(), key=lambda turn: -turn.priority):
            if self._command and self._start(turn):
                return True
            self._record(turn)
        return False

    def _record(self, turn: _Turn) -> None:
        self._retries.save(turn.key)  # before the journal lets go of it
        if turn.run and turn.name in turn.run.journal.pending_hooks:
            turn.run.journal.add(HookDone(turn.name))

    def _fail(self, turn: _Turn, cause: str) -> None:
        self.failed.add(turn.key)
        self._retries.add(turn.key, turn.priority)
        log.warning("%s; it will be tried again", cause)

    def _start(self, turn: _Turn) -> bool:
        clip = self._root / turn.key.replace("/", f"/{CLIPS}/")
        if not clip.exists():
            self.failed.add(turn.key)
            self._retries.remove(turn.key, succeeded=False)
            log.warning("on_clip did not run for %s, which was deleted before its turn", turn.name)
            return False
        try:
            words = [word.replace(PLACEHOLDER, str(clip)) for word in self._command]
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True)  # beyond Ctrl-C
        except (OSError, ValueError) as error:
            self._fail(turn, f"cannot run on_clip for {turn.name}: {error}")
            return False
        self._running = turn, process, time.monotonic()
        return True
