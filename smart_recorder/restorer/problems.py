"""What was found damaged or was given up, for the log, the status and `finish`."""

import contextlib
import logging
import time
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.spool.folders import OutputFolder, unused_name

log = logging.getLogger(__name__)

STATUS_TIME = 600.0
_MAX_IN_STATUS = 5


class Problems:
    def __init__(self, output: OutputFolder) -> None:
        self.reported: dict[str, float] = {}
        self._path = output.root / "problems.log"

    def report(self, text: str) -> None:
        if text in self.reported:
            return
        self.reported[text] = time.monotonic()
        log.error("%s", text)
        with contextlib.suppress(OSError, ValueError):  # a full disk may be the problem itself
            files.append_lines(self._path, [" ".join(text.splitlines())])

    def set_aside(self, path: Path, cause: str) -> None:
        """Renames what is in the way, and deletes nothing."""
        name = unused_name(path.name, ".damaged", lambda name: path.with_name(name).exists())
        try:
            path.rename(path.with_name(name))
        except OSError:
            self.report(f"{path} is left out: {cause}")
        else:
            self.report(f"{path} was set aside as {name}: {cause}")

    def recent(self) -> list[str]:
        newest = list(self.reported.items())[-_MAX_IN_STATUS:]
        return [text for text, when in newest if time.monotonic() - when < STATUS_TIME]
