"""The clips for which `on_clip` has failed. They are kept outside the journals, so that their runs can be finished."""

import json
import re
import time

from smart_recorder.core import files
from smart_recorder.spool.folders import RUN_NAME, OutputFolder

FIRST_DELAY, LONGEST_DELAY = 2.0, 300.0
_KEY = re.compile(rf"{RUN_NAME.pattern}/\w[\w.-]*")


class HookRetries:
    """They are tried in rounds. Each clip has one turn in a round, so one that always fails holds up no other."""

    def __init__(self, output: OutputFolder) -> None:
        self._path = output.state / "failed_hooks.json"
        saved = files.read_object(self._path).items()
        self.priorities = {key: value for key, value in saved if _KEY.fullmatch(key) and isinstance(value, int)}
        self._saved = dict(self.priorities)
        self._round = dict(self.priorities)
        self._delay, self._next_round = FIRST_DELAY, 0.0

    def due(self, *, may_begin_round: bool) -> dict[str, int]:
        """The priority of each `run/clip` that still has its turn in this round, oldest first."""
        if may_begin_round and self.priorities and not self._round and time.monotonic() >= self._next_round:
            self._round = dict(self.priorities)
            self._delay = min(2 * self._delay, LONGEST_DELAY)
        return self._round

    def add(self, key: str, priority: int) -> None:
        if self._round.pop(key, None) is not None or not self.priorities:
            self._next_round = time.monotonic() + self._delay
        self.priorities[key] = priority

    def remove(self, key: str, *, succeeded: bool) -> None:
        self._round.pop(key, None)
        self.priorities.pop(key, None)
        if succeeded or not self.priorities:  # whatever was wrong may be over
            self._delay, self._next_round = FIRST_DELAY, time.monotonic() + FIRST_DELAY

    def save(self) -> None:
        if self.priorities != self._saved or (self.priorities and not self._path.exists()):
            files.replace_text(self._path, json.dumps(self.priorities))
            self._saved = dict(self.priorities)
