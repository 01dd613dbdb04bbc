"""run.json, which gives a run's place among the runs. Names cannot, since a robot's clock may start at 1970."""

import contextlib
import json
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.typed_json import load_json
from smart_recorder.core.units import SECOND
from smart_recorder.runs.layout import CLIPS, CONTINUOUS, EVENTS_FILE, RUN_FILE
from smart_recorder.runs.walker import file_version, recorded_runs
from smart_recorder.spool.folders import utc_name

# Output folders from before run.json kept its facts in these. The last one only named runs to look at.
_OLD_ORDER, _OLD_HOOKS = ".state/order.txt", ".state/failed_hooks.json"
_OLD_FILES = _OLD_ORDER, _OLD_HOOKS, ".state/uploaded_runs.txt"
_SAVE_TIME = 0.2  # seconds; thousands of old runs take many turns
_EARLIEST_DATE = "2010"  # before ROS 2, so the clock had not been set

Age = tuple[int, bool, str, int]


@dataclass
class RunRecord:
    number: int = -1  # a later run has a higher one, and a run without one is older than all that have one
    failed_hooks: dict[str, int] = field(default_factory=dict)  # the priority of each clip, by its name


def read_record(run: Path) -> RunRecord:
    """A run that has no run.json, or a damaged one, gets what its output folder's old files say of it."""
    with contextlib.suppress(OSError, ValueError, RecursionError, DamageError):
        files.check_size(run / RUN_FILE)
        return load_json(RunRecord, (run / RUN_FILE).read_bytes())
    versions = tuple(file_version(f"{run.parent}/{name}") for name in (_OLD_ORDER, _OLD_HOOKS))
    old = _old_records(run.parent, versions).get(run.name, RunRecord())
    return RunRecord(old.number, dict(old.failed_hooks))


def run_age(run: Path, record: RunRecord | None = None) -> Age:
    """Gives a key that sorts runs oldest first. Of those without a number, the ones with no date either come last."""
    number = (record or read_record(run)).number
    date, _, count = run.name.partition("-")
    if number < 0 and date < _EARLIEST_DATE:  # if the clock was set during the run, its folders have the date
        parts = [run / part for part in (EVENTS_FILE, CLIPS, CONTINUOUS)]
        changed = utc_name(max((int(part.stat().st_mtime) for part in parts if part.exists()), default=0) * SECOND)
        date = changed if changed >= _EARLIEST_DATE else date
    return number, date < _EARLIEST_DATE, date, int(count) if count.isdecimal() else 0


@lru_cache(maxsize=1)
def _old_records(root: Path, _versions: object) -> dict[str, RunRecord]:
    """order.txt has a run or a `run/clip` on each line, oldest first. The last line with a name counts."""
    records: dict[str, RunRecord] = {}
    with contextlib.suppress(OSError, DamageError):
        files.check_size(root / _OLD_ORDER)
        names = (root / _OLD_ORDER).read_text(errors="replace").split()
        records = {name: RunRecord(number) for number, name in enumerate(names) if "/" not in name}
    for key, priority in files.read_object(root / _OLD_HOOKS).items():
        run, _, clip = key.partition("/")
        if isinstance(priority, int):
            records.setdefault(run, RunRecord()).failed_hooks[clip] = priority
    return records


class RunRecords:
    """Keeps the run.json of each run in an output folder. What a full disk does not take holds all the same."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._records = {run.name: read_record(run) for run in recorded_runs(root)}
        self._spooled: Collection[str] = ()
        self._has_old_files = any((root / name).exists() for name in _OLD_FILES)
        known = (name for name, record in self._records.items() if self._has_old_files and record != RunRecord())
        self._unsaved = {name for name in known if not file_version(root / name / RUN_FILE)}

    def age(self, run: Path) -> Age:
        return run_age(run, self._records[run.name] if run.name in self._unsaved else None)

    def number_new_runs(self, spooled: Collection[str]) -> None:
        """Takes the spool's runs in order. A clock that starts at 1970 can reuse the name of one that was removed."""
        for name in spooled:
            if name in self._spooled:
                continue
            record = self._records[name] = read_record(self._root / name)
            if record.number < 0 or not (self._root / name / EVENTS_FILE).exists():
                highest = max(other.number for other in self._records.values())
                record.number = max(highest + 1, int(time.time()))  # the date orders it after runs that are away
                self._unsaved.add(name)
        self._spooled = spooled

    def failed_hooks(self) -> list[tuple[str, str, int]]:
        """Lists each run, clip and priority, oldest first."""
        records = sorted(self._records.items(), key=lambda entry: entry[1].number)
        return [(run, clip, priority) for run, record in records for clip, priority in record.failed_hooks.items()]

    def set_failed_hook(self, run: str, clip: str, priority: int | None) -> None:
        """Notes a clip durably, or takes it off the list if there is no priority."""
        hooks = self._records.setdefault(run, RunRecord()).failed_hooks
        if hooks.get(clip) != priority:
            self._unsaved.add(run)
        if priority is None:
            hooks.pop(clip, None)
        else:
            hooks[clip] = priority
        if run in self._unsaved:
            self._write(run)

    def save(self) -> bool:
        """Writes for a short while, and returns whether more is left. The old files go once nothing is."""
        deadline = time.monotonic() + _SAVE_TIME
        self._unsaved.update(name for name in self._spooled if not (self._root / name / RUN_FILE).exists())
        failure = None
        for name in sorted(self._unsaved, key=lambda name: -self._records[name].number):
            try:
                self._write(name)
            except OSError as error:  # a run that cannot be written to holds up no other
                failure = error
            if time.monotonic() > deadline:
                break
        if failure:
            raise failure
        if self._has_old_files and not self._unsaved:
            for name in _OLD_FILES:
                (self._root / name).unlink(missing_ok=True)
            self._has_old_files = False
        return bool(self._unsaved)

    def _write(self, name: str) -> None:
        if (self._root / name).is_dir():  # or it has been taken away, or not yet begun
            files.replace_text(self._root / name / RUN_FILE, json.dumps(asdict(self._records[name])) + "\n")
        self._unsaved.discard(name)
