"""run.json, which gives a run's place among the runs. Names cannot, since a robot's clock may start at 1970."""

import contextlib
import json
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.typed_json import from_json
from smart_recorder.core.units import SECOND
from smart_recorder.runs.layout import CLIPS, CONTINUOUS, EVENTS_FILE, RUN_FILE
from smart_recorder.runs.walker import check_size, file_version
from smart_recorder.spool.folders import utc_name

# Output folders from before run.json kept its facts in these. The last one only named runs to look at.
OLD_FILES = _OLD_ORDER, _OLD_HOOKS, _ = ".state/order.txt", ".state/failed_hooks.json", ".state/uploaded_runs.txt"
_EARLIEST_DATE = "2010"  # before ROS 2, so the clock had not been set

Age = tuple[int, bool, str, int]


@dataclass
class RunRecord:
    number: int = -1  # a later run has a higher one, and a run without one is older than all that have one
    failed_hooks: dict[str, int] = field(default_factory=dict)  # the priority of each clip, by its name


def read_record(run: Path) -> RunRecord:
    """A run that has no run.json, or a damaged one, gets what its output folder's old files say of it."""
    with contextlib.suppress(OSError, ValueError, RecursionError, DamageError):
        check_size(run / RUN_FILE)
        return from_json(RunRecord, json.loads((run / RUN_FILE).read_bytes()))
    versions = tuple(file_version(f"{run.parent}/{name}") for name in (_OLD_ORDER, _OLD_HOOKS))
    old = _old_records(run.parent, versions).get(run.name, RunRecord())
    return RunRecord(old.number, dict(old.failed_hooks))


def write_record(run: Path, record: RunRecord) -> None:
    files.replace_text(run / RUN_FILE, json.dumps(asdict(record)) + "\n")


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
        check_size(root / _OLD_ORDER)
        names = (root / _OLD_ORDER).read_text(errors="replace").split()
        records = {name: RunRecord(number) for number, name in enumerate(names) if "/" not in name}
    for key, priority in files.read_object(root / _OLD_HOOKS).items():
        run, _, clip = key.partition("/")
        if isinstance(priority, int):
            records.setdefault(run, RunRecord()).failed_hooks[clip] = priority
    return records
