"""Tells which runs have changed, at a cost that does not grow with the number of old ones."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from smart_recorder.uploader.local_runs import signature

_SURVEY_SHARE = 0.001  # of a core
_RECENT = 2.0  # seconds; a file's time may be too coarse to show a second change within them


class RunWatch:
    def __init__(self, root: Path, runs: Sequence[Path] | None) -> None:
        """Without `runs`, it follows the folders in `root`."""
        self._root, self._fixed = root, None if runs is None else list(map(str, runs))
        self._signatures: dict[str, int] = {}
        self._recent: dict[str, float] = {}
        self._survey_due = 0.0
        self._root_time = 0

    def changed(self) -> list[Path]:
        """A run that is being written has a folder in .state. The others change only if something is deleted."""
        now, started, root_time = time.monotonic(), time.thread_time(), self._root.stat().st_mtime_ns
        is_survey = now >= self._survey_due or root_time != self._root_time
        runs = self._folders(self._root / ".state") if self._fixed is None else set()
        runs.update(self._recent)
        if is_survey:
            runs.update(self._signatures, self._folders(self._root) if self._fixed is None else self._fixed)
        changed = {run for run, time_of_change in self._recent.items() if now - time_of_change > _RECENT}
        self._recent = {run: moment for run, moment in self._recent.items() if run not in changed}
        for run in runs:
            if (mark := signature(run)) != self._signatures.get(run):
                changed.add(run)
                if run in self._signatures:
                    self._recent[run] = now
                self._signatures[run] = mark
        if is_survey:
            self._root_time, self._survey_due = root_time, now + (time.thread_time() - started) / _SURVEY_SHARE
        return sorted(map(Path, changed))

    def _folders(self, listed: Path) -> set[str]:
        with os.scandir(listed) as entries:
            return {f"{self._root}/{e.name}" for e in entries if e.is_dir() and not e.name.startswith(".")}
