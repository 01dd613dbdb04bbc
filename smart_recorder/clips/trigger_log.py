"""Apollo's trigger log."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from smart_recorder.clips.events import trigger_log_line
from smart_recorder.core import files
from smart_recorder.core.model import Event

log = logging.getLogger(__name__)


class TriggerLog:
    """It only repeats events.jsonl, so a path that cannot be written gives one warning and stops nothing."""

    def __init__(self, path: str | None, warn: Callable[[str], None] = log.warning) -> None:
        self._path = Path(path) if path else None
        self._warn, self._warned = warn, False
        self.append([])

    def append(self, events: Sequence[Event]) -> None:
        if self._path is None:
            return
        try:
            files.append_lines(self._path, map(trigger_log_line, events))
        except OSError as error:
            if not self._warned:
                self._warn(f"cannot write the trigger log {self._path}: {error.strerror}")
            self._warned = True
