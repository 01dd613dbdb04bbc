"""Keeps count of what retention deleted before it was uploaded."""

import logging
import time
from pathlib import Path

from smart_recorder.config.schema import Upload
from smart_recorder.restorer.problems import STATUS_TIME

log = logging.getLogger(__name__)


class OnlyCopies:
    def __init__(self, upload: Upload) -> None:
        self.count = 0 if upload.to else None
        self._upload = upload
        self._last = "", -STATUS_TIME

    def note(self, path: Path, limit: str, *, is_clip: bool) -> None:
        if self.count is not None and (is_clip or self._upload.continuous):
            self.count += 1
            self._last = f"{limit} deleted the only copy of {path}", time.monotonic()
            log.error("%s, which was not uploaded", self._last[0])

    @property
    def warning(self) -> str:
        text, when = self._last
        return text if time.monotonic() - when < STATUS_TIME else ""
