"""Faults for real processes: see faults.c."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

WORKING, FULL, STALLED = range(3)


def preloading(library):
    """What is preloaded already stays, since it may choose the middleware."""
    return f"{library} {os.environ.get('LD_PRELOAD', '')}"


class Faults:
    def __init__(self, folder, disk):
        library, self._control, self._log, self._disk = folder / "faults.so", folder / "control", folder / "syncs", disk
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c"), "-ldl"], check=True)
        self._control.write_bytes(bytes(16))
        paths = {
            "LD_PRELOAD": preloading(library),
            "FAULTS_CONTROL": self._control,
            "FAULTS_DISK": disk,
            "FAULTS_SYNC_LOG": self._log,
        }
        self.env = {name: str(path) for name, path in paths.items()}

    def set(self, *, step=0, disk=WORKING):
        with self._control.open("r+b") as file:
            file.write(struct.pack("<qq", step, disk))

    def discard_unsynced(self):
        """What a power cut may do: files lose what was not synced, and folders the entries that were not."""
        sizes, listings = {}, {}
        for kind, key, *values in (line.split("\t") for line in self._log.read_text().splitlines()):
            if kind == "file":
                sizes[int(key)] = int(values[0])
            else:
                listings[Path(key)] = values
        for path in sorted(self._disk.rglob("*"), reverse=True):
            if path.name not in listings.get(path.parent, ()) and not self._was_renamed(path, listings):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            elif path.is_file():
                os.truncate(path, min(path.stat().st_size, sizes.get(path.stat().st_ino, 0)))

    @staticmethod
    def _was_renamed(path, listings):
        """A rename is atomic: the entry is in the old folder or the new, and never in neither."""
        return any(path.name in names and not (folder / path.name).exists() for folder, names in listings.items())
