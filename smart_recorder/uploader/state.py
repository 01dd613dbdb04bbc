"""Where the upload state of a run is kept."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from smart_recorder.runs.contents import digest
from smart_recorder.runs.uploads import UPLOAD_STATUS_FILE
from smart_recorder.runs.walker import find_runs, subfolders

UPLOAD_STATE = UPLOAD_STATUS_FILE.parent


def store_state(root: Path, location: str) -> Path:
    return root / UPLOAD_STATE / digest(location)


def newest_runs(root: Path, runs: Sequence[Path] | None) -> list[Path]:
    """Sorts the given runs, or else the folders in `root`, by falling name."""
    return sorted(subfolders(root) if runs is None else runs, reverse=True)


def runs_by_root(top: Path, on_problem: Callable[[str], None]) -> dict[Path, list[Path]]:
    """Returns the runs at or below `top`, by the folder that keeps their upload state."""
    found: dict[Path, list[Path]] = {top: []} if _keeps_state(top) else {}
    for run in find_runs(top, on_problem):
        found.setdefault(next(filter(_keeps_state, (run, *run.parents)), top), []).append(run)
    return found


def _keeps_state(folder: Path) -> bool:
    return os.path.isdir(folder / UPLOAD_STATE) or os.path.isfile(folder / ".state/config.yaml")  # noqa: PTH112, PTH113
