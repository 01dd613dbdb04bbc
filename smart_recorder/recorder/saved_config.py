"""The copy of the config that restarted nodes and `finish` read.

The launcher and the recorder both put it back if it is removed or damaged. After a reload, its first line says which
launch it belongs to and when it was written, so that each of them keeps the newest.
"""

import contextlib
import fcntl
import os
import re
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from smart_recorder.config.loader import dump_config
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.spool.folders import OutputFolder

_HEADER = re.compile(rb"# reloaded in launch (\S*) at (\d{1,20}), checksum (\d{1,10})\n")


class Version(NamedTuple):
    time: int  # on the monotonic clock, or 0 for the config of the start
    content: bytes


def read_reloaded(path: Path, launch: str) -> Version | None:
    """None unless a reload in this launch wrote the file, and it is intact."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    header = _HEADER.match(content) if launch else None
    if header and header[1] == launch.encode() and int(header[3]) == zlib.crc32(content[header.end() :]):
        return Version(int(header[2]), content)
    return None


class SavedConfig:
    def __init__(self, config: Config | None, output: OutputFolder, launch: str = "") -> None:
        """With no `config`, it leaves the file alone until there has been a reload."""
        self._path, self._launch = output.saved_config, launch
        self._version = Version(0, dump_config(config).encode() if config else b"")
        self._lock = threading.Lock()

    def save(self) -> bool:
        """Also puts back a copy that was removed or damaged. A full disk is no reason to stop: room may be made."""
        try:
            with self._locked():
                self._version = max(self._version, read_reloaded(self._path, self._launch) or self._version)
                if self._version.content:
                    self._write(self._version)
        except OSError:
            return False
        return True

    def replace(self, config: Config) -> None:
        """Raises InputError if the old one stays."""
        text, now = dump_config(config).encode(), time.monotonic_ns()
        header = f"# reloaded in launch {self._launch} at {now}, checksum {zlib.crc32(text)}\n"
        try:
            with self._locked():
                self._write(version := Version(now, header.encode() + text))
                self._version = version
        except OSError as error:
            raise InputError(f"cannot save the config as {self._path}: {error.strerror}") from None

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Against the other process too, which would use the same draft."""
        with self._lock, contextlib.ExitStack() as cleanup:
            files.make_folder(self._path.parent)
            cleanup.callback(os.close, folder := os.open(self._path.parent, os.O_RDONLY))
            with contextlib.suppress(OSError):  # NFS cannot lock a folder
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    def _write(self, version: Version) -> None:
        if not self._path.exists() or self._path.read_bytes() != version.content:
            files.replace_text(self._path, version.content.decode(), mode=0o600)  # it may hold secrets
