"""Apollo's trigger log."""

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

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
            files.append_lines(self._path, map(_line, events))
        except OSError as error:
            if not self._warned:
                self._warn(f"cannot write the trigger log {self._path}: {error.strerror}")
            self._warned = True


def _line(event: Event) -> str:
    name, description = (
        json.dumps(event.trigger, ensure_ascii=False)[1:-1],
        json.dumps(event.description, ensure_ascii=False),
    )
    return f"name={name}, description={description}, msg_time={event.time}, interval_range=[{event.begin}:{event.end}]"
