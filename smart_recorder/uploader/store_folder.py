"""Tells a folder store that is out of place from one that is new or was emptied."""

import contextlib
import json
import os
import re
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.store import layout
from smart_recorder.store.client import StoreError, StoreGoneError

_FSTAB, _MOUNTS = Path("/etc/fstab"), Path("/proc/self/mounts")


class StoreFolder:
    """Where a mount is absent, its path leads to the robot's own disk, and a copy there would be no copy."""

    def __init__(self, location: str, state: Path, *, was_used: bool) -> None:
        self._folder = Path(location).expanduser()
        self._saved = state / "mount.json"
        self._mount = str(files.read_object(self._saved).get("mount", ""))
        self._was_used = was_used

    def check(self, robot: str) -> None:
        """Raises StoreError unless the store is in its place, or may be made there."""
        folder = self._folder
        if os.path.isdir(folder / layout.log_prefix(robot)):  # noqa: PTH112 - never raises
            return
        if not self._mount and (absent := _absent_mount(folder)):
            raise StoreError(f"{folder}: {absent} is not mounted; mount it, or take it out of {_FSTAB}")
        if not (self._was_used or self._mount):
            return
        if self._mount and not os.path.ismount(self._mount):
            raise StoreError(f"{folder}: {self._mount} is not mounted; if it is gone for good, delete {self._saved}")
        advice = f"put it back, or make the folder {folder / layout.ROOT} to send everything again"
        if not os.path.isdir(folder):  # noqa: PTH112
            raise StoreGoneError(f"{folder}: the store is gone{'' if self._mount else ' or not mounted'}; {advice}")
        if not self._mount and not os.path.isdir(folder / layout.ROOT):  # noqa: PTH112
            raise StoreError(f"{folder}: the store is gone or not mounted; {advice}")

    def remember_mount(self) -> None:
        folder = self._folder.resolve()
        mount = str(next(filter(os.path.ismount, (folder, *folder.parents))))
        if mount != self._mount:
            files.replace_text(self._saved, json.dumps({"mount": mount}))
            self._mount = mount


def _absent_mount(folder: Path) -> Path | None:
    """Returns a place at or above the folder where the machine is set up to mount something, and has not."""
    folder = folder.resolve()
    absent = _mount_points(_FSTAB) - _mount_points(_MOUNTS)
    return next((place for place in (folder, *folder.parents) if place in absent and not os.path.ismount(place)), None)


def _mount_points(table: Path) -> set[Path]:
    """Both tables give them in the second column, with octal escapes for blanks."""
    with contextlib.suppress(OSError):
        places = re.findall(r"(?m)^[ \t]*[^#\s]\S*[ \t]+(/\S*)", os.fsdecode(table.read_bytes()))
        return {Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), place)) for place in places}
    return set()
