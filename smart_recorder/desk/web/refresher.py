"""Keeps the index fresh in the background, so that no page waits for the store."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from smart_recorder.core.errors import Error

log = logging.getLogger(__name__)

PERIOD = 10.0


class Refresher:
    """`refresh` returns what it found damaged."""

    def __init__(self, refresh: Callable[[], Sequence[str]]) -> None:
        self._refresh = refresh
        self.attempts, self.tried = 0, threading.Event()
        self.last_success: int | None = None
        self.error = ""
        self.damage: Sequence[str] = ()

    def refresh(self) -> None:
        try:
            self.damage, self.last_success, self.error = self._refresh(), time.time_ns(), ""
        except Exception as error:  # the page must say so, whatever the cause
            if str(error) != self.error:
                log.warning("warning: %r", str(error), exc_info=not isinstance(error, Error | OSError))
            self.error = str(error) or type(error).__name__
        self.attempts += 1
        self.tried.set()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.refresh()
            stop.wait(PERIOD)
