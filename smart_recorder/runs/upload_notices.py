"""Names the runs in which something was uploaded, so that retention need not look into every old run."""

import contextlib
import os
from pathlib import Path

from smart_recorder.core import files

_FILE = Path(".state/uploaded_runs.txt")  # below the output folder


def give_notice(run: Path) -> None:
    """Call it before and after a change. The run that is named last stays watched, so a crash between hides nothing."""
    run = run.resolve()
    path, line = run.parent / _FILE, os.fsencode(f"\n{run.name}\n")
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(line)))
        if file.read() == line:
            return
    if path.parent.is_dir() and run.name.isascii():  # or no recorder wrote it
        files.append_lines(path, ["", run.name])


class Notices:
    def __init__(self, root: Path) -> None:
        self._path = root / _FILE
        self._offset, self._last = 0, b""

    def take(self) -> set[str]:
        """The runs that may have changed since the last call."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                if not (content := file.read()).startswith(self._last):  # it was removed, and has begun again
                    self._offset = file.seek(0)
                    content = file.read()
        except OSError:
            return set()
        lines = content[: content.rfind(b"\n") + 1].splitlines(keepends=True)
        while lines and not lines[-1].strip():
            lines.pop()
        self._offset += sum(map(len, lines[:-1]))
        self._last = lines[-1] if lines else b""
        return set(b"".join(lines).decode(errors="replace").split())
