"""The order in which runs and clips were made. Their names cannot tell it: a robot's clock may start at 1970."""

import contextlib
from collections.abc import Iterable

from smart_recorder.clips.layout import CLIPS, CONTINUOUS, EVENTS_FILE
from smart_recorder.core import files
from smart_recorder.core.units import SECOND
from smart_recorder.spool.folders import RUN_NAME, OutputFolder, utc_name

_EARLIEST_DATE = "2010"  # before ROS 2, so the clock had not been set


class Ages:
    """Keeps one name a line, oldest first, in .state/order.txt."""

    def __init__(self, output: OutputFolder) -> None:
        self._root, self._path = output.root, output.state / "order.txt"
        self._ranks: dict[str, int] = {}
        self._unsaved: list[str] = []
        with contextlib.suppress(OSError):
            names = dict.fromkeys(self._path.read_text(errors="replace").split())
            self._ranks = {name: rank for rank, name in enumerate(names)}

    def rank(self, name: str) -> int:
        """Of a run, or of `run/clip`. What is not listed is older than all that is."""
        return self._ranks.get(name, -1)

    def add(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._ranks:
                self._ranks[name] = len(self._ranks)
                self._unsaved.append(name)

    def add_found_runs(self, spooled: Iterable[str]) -> None:
        """Lists the runs that an older version wrote. Those still in the spool are the newest, in its order."""
        spooled = dict.fromkeys(spooled)
        names = (path.name for path in self._root.iterdir() if RUN_NAME.fullmatch(path.name))
        found = [name for name in names if name not in self._ranks and name not in spooled]
        self.add(sorted((name for name in found if (self._root / name / EVENTS_FILE).exists()), key=self._guess))
        self.add(spooled)

    def save(self) -> None:
        if self._ranks and not self._path.exists():
            files.make_folder(self._path.parent)
            files.replace_text(self._path, "".join(name + "\n" for name in self._ranks))
        elif self._unsaved:
            files.append_lines(self._path, ["", *self._unsaved])  # the last line may have been cut off
        self._unsaved = []

    def _guess(self, run: str) -> tuple[bool, str, int]:
        """If the clock was set during a run, its folders have the date. A run with no date is given up last."""
        date, _, number = run.partition("-")
        if date < _EARLIEST_DATE:
            parts = [self._root / run / part for part in (EVENTS_FILE, CLIPS, CONTINUOUS)]
            changed = utc_name(max((int(part.stat().st_mtime) for part in parts if part.exists()), default=0) * SECOND)
            date = changed if changed >= _EARLIEST_DATE else date
        return date < _EARLIEST_DATE, date, int(number or 0)
