"""Tells a folder store that is out of place from one that is new or was emptied."""

import json
import os
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.store import layout
from smart_recorder.store.client import StoreError


class StoreGoneError(StoreError):
    """The store's folder is not on the disk that held it."""


class StoreFolder:
    """Where a mount is absent, its path leads to the robot's own disk, and a copy there would be no copy."""

    def __init__(self, location: str, state: Path, *, was_used: bool) -> None:
        self._folder = Path(location).expanduser()
        self._saved = state / "mount.json"
        self._mount = str(files.read_object(self._saved).get("mount", ""))
        self._was_used = was_used

    def check(self, robot: str) -> None:
        """Raises StoreError unless the store is in its place, or has never been used."""
        folder = self._folder
        if not (self._was_used or self._mount) or os.path.isdir(folder / layout.log_prefix(robot)):  # noqa: PTH112
            return
        if self._mount and not os.path.ismount(self._mount):
            raise StoreError(f"{folder}: {self._mount} is not mounted; if it is gone for good, delete {self._saved}")
        advice = f"put it back, or make the folder {folder / layout.ROOT} to send everything again"
        if self._mount and not os.path.isdir(folder):  # noqa: PTH112 - never raises
            raise StoreGoneError(f"{folder}: the store is gone; {advice}")
        if not self._mount and not os.path.isdir(folder / layout.ROOT):  # noqa: PTH112
            raise StoreError(f"{folder}: the store is gone or not mounted; {advice}")

    def remember_mount(self) -> None:
        folder = self._folder.resolve()
        mount = str(next(filter(os.path.ismount, (folder, *folder.parents))))
        if mount != self._mount:
            files.replace_text(self._saved, json.dumps({"mount": mount}))
            self._mount = mount
