"""Runs the `on_clip` command for each finished clip, one at a time and at least once."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence

from smart_recorder.clips.layout import CLIPS
from smart_recorder.restorer.journal import HookDone
from smart_recorder.restorer.run import Run

log = logging.getLogger(__name__)

PLACEHOLDER = "{clip}"
TIME_LIMIT = 3600.0


class ClipHooks:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = (
            command if any(PLACEHOLDER in word for word in command) or not command else [*command, PLACEHOLDER]
        )
        self._running: tuple[Run, str, subprocess.Popen[bytes], float] | None = None
        self.failures = 0

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def step(self, runs: Iterable[Run], *, timeout: float) -> bool:
        """Waits up to `timeout` for the command at hand. Returns whether one is running."""
        if self._running:
            run, name, process, started = self._running
            if time.monotonic() - started > TIME_LIMIT:
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
            if process.returncode is None:
                return True
            self._running = None
            if process.returncode:
                self._fail("on_clip ended with status %d for %s", process.returncode, name)
            run.journal.add(HookDone(name))
        for run, name in [(each, clip) for each in runs for clip in each.journal.pending_hooks]:
            if self._start(run, name):
                return True
            run.journal.add(HookDone(name))
        return False

    def _fail(self, text: str, *values: object) -> None:
        self.failures += 1
        log.warning(text, *values)

    def _start(self, run: Run, name: str) -> bool:
        clip = run.folder / CLIPS / name
        if not self._command:
            return False
        if not clip.exists():
            self._fail("on_clip did not run for %s, which was deleted before its turn", name)
            return False
        try:
            words = [word.replace(PLACEHOLDER, str(clip)) for word in self._command]
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True)  # beyond Ctrl-C
        except (OSError, ValueError) as error:
            self._fail("cannot run on_clip for %s: %s", name, error)
            return False
        self._running = run, name, process, time.monotonic()
        return True
