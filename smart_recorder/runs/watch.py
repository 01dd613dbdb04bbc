"""Tells which runs have changed, at a cost that does not grow with the number of old ones."""

import time
from collections.abc import Sequence
from pathlib import Path

from smart_recorder.runs.walker import file_version, run_version, subfolders

_SURVEY_SHARE = 0.001  # of a core
_RECENT = 2.0  # seconds; a file's time may be too coarse to show a second change within them


class RunWatch:
    def __init__(self, root: Path, runs: Sequence[Path] | None = None) -> None:
        """Without `runs`, it follows the folders in `root`, of which some may be no runs."""
        self._root = root
        self._fixed = runs
        self._versions: dict[Path, int] = {}
        self._recent: dict[Path, float] = {}
        self._survey_due = 0.0
        self._root_version: tuple[int, ...] = ()

    def changed(self, *, survey: bool = False) -> list[Path]:
        """Gives the folders that are new, changed or gone. Old runs are visited now and then, or with `survey`."""
        now, started = time.monotonic(), time.thread_time()
        root_version = file_version(self._root)
        survey = survey or now >= self._survey_due or root_version != self._root_version
        runs = {*self._recent, *self._being_written()}
        if survey:
            runs.update(self._versions, subfolders(self._root) if self._fixed is None else self._fixed)
        changed = {run for run, time_of_change in self._recent.items() if now - time_of_change > _RECENT}
        self._recent = {run: time_of_change for run, time_of_change in self._recent.items() if run not in changed}
        for run in runs:
            if (version := hash(tuple(run_version(run)))) != self._versions.get(run):
                changed.add(run)
                if run in self._versions:
                    self._recent[run] = now
                self._versions[run] = version
        if survey:
            self._root_version = root_version
            self._survey_due = now + (time.thread_time() - started) / _SURVEY_SHARE
        return sorted(changed)

    def _being_written(self) -> list[Path]:
        journals = subfolders(self._root / ".state") if self._fixed is None else ()
        return [self._root / journal.name for journal in journals]
