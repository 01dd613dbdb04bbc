"""The clips for which `on_clip` has failed. Each run.json lists its own, so that the run can be finished."""

import re
import time

from smart_recorder.core.backoff import Backoff
from smart_recorder.runs.record import RunRecords

_CLIP_NAME = re.compile(r"\w[\w.-]*")


class HookRetries:
    """They are tried in rounds. Each clip has one turn in a round, so one that always fails holds up no other."""

    def __init__(self, records: RunRecords) -> None:
        failed = records.failed_hooks()
        self.priorities = {f"{run}/{clip}": priority for run, clip, priority in failed if _CLIP_NAME.fullmatch(clip)}
        self._records = records
        self._round = dict(self.priorities)
        self._backoff = Backoff(first=2.0, longest=300.0)

    def due(self, *, may_begin_round: bool) -> dict[str, int]:
        """Gives the priority of each `run/clip` that still has its turn in this round, oldest first."""
        if may_begin_round and not self._round and self._backoff.is_due(time.monotonic()):
            self._round = dict(self.priorities)
        return self._round

    def add(self, key: str, priority: int) -> None:
        ends_round = self._round.pop(key, None) is not None and not self._round
        if ends_round or not self.priorities:
            self._backoff.fail(time.monotonic())
        self.priorities[key] = priority

    def remove(self, key: str, *, succeeded: bool) -> None:
        self._round.pop(key, None)
        self.priorities.pop(key, None)
        if succeeded or not self.priorities:  # whatever was wrong may be over
            self._backoff.reset()
            if self.priorities:
                self._backoff.fail(time.monotonic())

    def save(self, key: str) -> None:
        run, _, clip = key.partition("/")
        self._records.set_failed_hook(run, clip, self.priorities.get(key))
