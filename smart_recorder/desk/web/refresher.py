"""Keeps the index fresh while a page is open. With none open, the store is asked for nothing."""

import logging
import threading
import time
from collections.abc import Sequence

from smart_recorder.core.errors import Error
from smart_recorder.desk.catalog.catalog import Catalog

log = logging.getLogger(__name__)

# In seconds.
PERIOD = 10.0
_PERIOD_PER_ROBOT = 1.0  # each costs a listing, and clouds charge for those
_TRUST = 600.0  # between checks of what the store still holds
_PATIENCE = 2.0  # a longer refresh goes on behind the page


class Refresher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._busy = threading.Lock()
        self._due = 0.0
        self.attempts = 0
        self.last_success: int | None = None
        self.error = ""
        self.damage: Sequence[str] = ()

    def refresh_if_due(self) -> None:
        """Each request of a page calls this."""
        if time.monotonic() >= self._due and self._busy.acquire(blocking=False):
            thread = threading.Thread(target=self._refresh_and_release, daemon=True)
            thread.start()
            thread.join(_PATIENCE)

    def _refresh_and_release(self) -> None:
        try:
            self.refresh()
        finally:
            self._busy.release()

    def refresh(self) -> None:
        is_remote = not self._catalog.folder
        period = PERIOD
        try:
            self.damage = self._catalog.refresh(trust=_TRUST if is_remote and self.last_success else 0)
            self.last_success = time.time_ns()
            self.error = ""
            if is_remote:
                period = max(period, _PERIOD_PER_ROBOT * len(self._catalog.vehicles()))
        except Exception as error:  # the page must say so, whatever the cause
            if self.attempts and str(error) != self.error:
                log.warning("warning: %r", str(error), exc_info=not isinstance(error, Error | OSError))
            self.error = str(error) or type(error).__name__
        self._due = time.monotonic() + period
        self.attempts += 1
