"""The order in which runs and clips were made. Their names cannot tell it: a robot's clock may start at 1970."""

import contextlib
from collections.abc import Collection, Iterable

from smart_recorder.core import files
from smart_recorder.core.units import SECOND
from smart_recorder.runs.layout import CLIPS, CONTINUOUS, EVENTS_FILE
from smart_recorder.spool.folders import RUN_NAME, OutputFolder, utc_name

_EARLIEST_DATE = "2010"  # before ROS 2, so the clock had not been set


class Ages:
    """Keeps one name a line, oldest first, in .state/order.txt. If a name is repeated, its last line counts."""

    def __init__(self, output: OutputFolder) -> None:
        self._root, self._path = output.root, output.state / "order.txt"
        self._ranks: dict[str, int] = {}
        self._unsaved: list[str] = []
        self._spooled: set[str] = set()
        with contextlib.suppress(OSError):
            names = self._path.read_text(errors="replace").split()
            self._ranks = {name: rank for rank, name in enumerate(names)}
        self._next_rank = max(self._ranks.values(), default=-1) + 1

    def rank(self, name: str) -> int:
        """Of a run, or of `run/clip`. What is not listed is older than all that is."""
        return self._ranks.get(name, -1)

    def add(self, names: Iterable[str]) -> None:
        """Makes them the newest, even if something that is gone had the same name."""
        for name in names:
            self._ranks[name] = self._next_rank
            self._next_rank += 1
            self._unsaved.append(name)

    def add_spooled_runs(self, spooled: Collection[str]) -> None:
        """A clock that always starts at 1970 gives a new run the name of one that was taken away."""
        arrived = [name for name in spooled if name not in self._spooled]
        self.add(name for name in arrived if name not in self._ranks or not (self._root / name / EVENTS_FILE).exists())
        self._spooled = set(spooled)

    def add_found_runs(self, spooled: Iterable[str]) -> None:
        """Lists the runs that an older version wrote. Those still in the spool are the newest, in its order."""
        spooled = dict.fromkeys(spooled)
        names = (path.name for path in self._root.iterdir() if RUN_NAME.fullmatch(path.name))
        found = [name for name in names if name not in self._ranks and name not in spooled]
        self.add(sorted((name for name in found if (self._root / name / EVENTS_FILE).exists()), key=self._guess))
        self.add_spooled_runs(spooled)

    def save(self) -> None:
        if self._ranks and not self._path.exists():
            files.make_folder(self._path.parent)
            files.replace_text(self._path, "".join(name + "\n" for name in sorted(self._ranks, key=self.rank)))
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
