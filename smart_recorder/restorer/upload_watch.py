"""What the restorer knows of the uploader, and tells it for its heartbeat. Both go through files."""

import importlib.util
import time
from pathlib import Path

from smart_recorder.runs.health import HEALTH_PERIOD, Health, write_health
from smart_recorder.runs.uploads import PULSE_FILE, PULSE_PERIOD, UploadStatus, read_status

_SILENCE_LIMIT = 5 * PULSE_PERIOD
_NO_LIBRARY = "nothing is uploaded without obstore, of the optional extra 'fleet'; run: python3 -m pip install obstore"


class UploadWatch:
    def __init__(self, root: Path) -> None:
        self.status = UploadStatus()
        self._root = root
        self._has_library = bool(importlib.util.find_spec("obstore"))
        self._pulse, self._heard = self._read_pulse(), time.monotonic()
        self._published = Health()

    def look(self) -> None:
        self.status = read_status(self._root)
        if (pulse := self._read_pulse()) not in (None, self._pulse):  # the file's time may be of a clock that jumps
            self._pulse, self._heard = pulse, time.monotonic()

    @property
    def warning(self) -> str:
        if not self._has_library:
            return _NO_LIBRARY
        silence = time.monotonic() - self._heard
        return f"no word from the uploader for {silence:.0f} s" if silence > _SILENCE_LIMIT else ""

    @property
    def note(self) -> str:
        """No fault of the recording, since a robot is often out of reach."""
        return f"upload: {self.status.error}" if self.status.error and self._has_library else ""

    def publish_health(self, state: str, message: str, free_disk: int | None, history: float | None) -> None:
        last, now = self._published, time.monotonic()
        if (state, message) != (last.state, last.message) or now - last.time >= HEALTH_PERIOD:
            self._published = Health(state, message, free_disk, now, history)
            write_health(self._root, self._published)

    def _read_pulse(self) -> int | None:
        try:
            return (self._root / PULSE_FILE).stat().st_mtime_ns
        except OSError:
            return None
