"""backtest on a store: each run is put together in a temporary folder, as far as the store has it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from smart_recorder.bags import metadata
from smart_recorder.bags.cyber.folder import record_files
from smart_recorder.bags.reader import storage_files
from smart_recorder.config.loader import parse_config
from smart_recorder.core.errors import DamageError
from smart_recorder.core.files import writing_to
from smart_recorder.core.units import FOREVER
from smart_recorder.desk.catalog.catalog import Catalog, StoredRun
from smart_recorder.desk.stored_run import fetch_run
from smart_recorder.offline.backtest import Job, Trial, backtest, run_job
from smart_recorder.runs.layout import CLIPS
from smart_recorder.runs.walker import find_runs, is_run
from smart_recorder.sources import open_source, segment_files
from smart_recorder.sources.run_folder import RunFolder
from smart_recorder.store.client import Store


class StoredJob(NamedTuple):
    location: str
    run: StoredRun
    config: str
    namespace: str | None


def runs_in(folder: Path, on_problem: Callable[[str], None]) -> list[Path]:
    """Those of a folder of runs. None of anything that opens as one recording."""
    if not folder.is_dir() or is_run(folder) or (folder / metadata.FILE_NAME).exists():
        return []
    if storage_files(folder) or segment_files(folder) or record_files(folder) or any(folder.glob("*.bag*")):
        return []
    runs = list(find_runs(folder, on_problem, with_merged=True))
    return [] if len(runs) == 1 and runs[0].parent == folder and is_run(runs[0]) else runs


def stored_jobs(catalog: Catalog, config: str, namespace: str | None) -> dict[str, StoredJob]:
    """By the names that the figures give them."""
    return {
        f"{catalog.location.rstrip('/')}/{run.robot}/{run.name}": StoredJob(catalog.address, run, config, namespace)
        for run in catalog.stored_runs()
    }


def run_any_job(job: Job | StoredJob, progress: Callable[[float], None] | None = None) -> Trial:
    if isinstance(job, Job):
        return run_job(job, progress)
    store, run, damage = Store(job.location), job.run, list[str]()
    with TemporaryDirectory(prefix="smart_recorder_") as scratch, writing_to(Path(scratch)):
        folder = Path(scratch, "run")
        spans = fetch_run(store, run, folder, damage)
        if not spans and not any((folder / CLIPS).iterdir()):
            raise DamageError(damage[0] if damage else "the store holds none of its messages")
        source = open_source(folder)
        assert isinstance(source, RunFolder)
        is_whole = len(spans) == 1 and spans[0][0] == -FOREVER and source.end <= spans[0][1]
        source.continuous_spans = None if is_whole or not spans else spans
        trial = backtest(source, parse_config(job.config.encode(), "the config"), job.namespace, progress)
    name = f"{run.robot}/{run.name}"
    damage = [f"{name}: {line}" for line in damage] + [line.replace(str(folder), name) for line in trial.damage]
    lack = [] if is_whole else [f"the store holds {'only part' if spans else 'none'} of the continuous bag"]
    return replace(trial, warnings=lack + trial.warnings, damage=damage)
