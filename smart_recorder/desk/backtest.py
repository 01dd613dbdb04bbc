"""backtest on a store: each run is put together in a temporary folder, as far as the store has it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from smart_recorder.bags import metadata
from smart_recorder.bags.cyber.folder import record_files
from smart_recorder.bags.reader import storage_files
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.sampling import note_sampled, sampled_topics
from smart_recorder.config.loader import parse_config
from smart_recorder.core.errors import DamageError
from smart_recorder.core.files import writing_to
from smart_recorder.core.units import FOREVER
from smart_recorder.desk.catalog.catalog import Catalog, StoredRun
from smart_recorder.desk.download import copy_messages, write_manifest
from smart_recorder.desk.parts import fetch_segments
from smart_recorder.offline.backtest import Job, Trial, backtest, run_job
from smart_recorder.runs.layout import CLIPS, CONTINUOUS, EVENTS_FILE
from smart_recorder.runs.walker import find_runs, is_run
from smart_recorder.sources import open_source, segment_files
from smart_recorder.sources.run_folder import RunFolder
from smart_recorder.store import layout
from smart_recorder.store.client import Store
from smart_recorder.store.limits import MAX_MANIFEST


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
        (folder / CLIPS).mkdir(parents=True)
        (folder / EVENTS_FILE).touch()
        _fetch_clips(store, run, folder / CLIPS, damage)
        spans = _fetch_continuous(store, run, folder / CONTINUOUS, damage)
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


def _fetch_clips(store: Store, run: StoredRun, clips: Path, damage: list[str]) -> None:
    for robot, clip in run.clips:
        try:
            key = layout.clip_file_key(robot, clip.key, CLIP_FILE)  # which checks that the clip's key is a plain name
            with TemporaryDirectory(dir=clips.parent) as scratch:
                (draft := Path(scratch, "clip")).mkdir()
                fetch_segments(store, robot, clip.files, draft, Path(scratch, "parts"))
                write_manifest(draft, store.get(key, limit=MAX_MANIFEST))
                draft.rename(clips / clip.key)
        except (DamageError, FileNotFoundError) as error:
            damage.append(f"clip {clip.key[:200]} is left out: {error}")


def _file_number(name: str) -> int:
    numbers = re.findall(r"[0-9]{1,9}", name.removesuffix(".db3"))
    return int(numbers[-1]) if numbers else 0


def _fetch_continuous(store: Store, run: StoredRun, bag: Path, damage: list[str]) -> Sequence[tuple[int, int]]:
    """Returns the span of each series of files that has no gap."""
    spans, expected = list[tuple[int, int]](), 0
    for robot, file in sorted(run.continuous, key=lambda pair: _file_number(pair[1].name)):
        with TemporaryDirectory(dir=bag.parent) as scratch:
            try:
                fetch_segments(store, robot, file.files, Path(scratch), Path(scratch, "parts"))
                source = copy_messages(Path(scratch), BagWriter(bag, CONTINUOUS))[1]
            except DamageError as error:
                damage.append(f"{file.name} is left out: {error}")
                continue
            damage += [f"{file.name} was damaged on the robot: {line}" for line in file.damage]
            note_sampled(bag, dict.fromkeys(sampled_topics(Path(scratch))))
        follows, expected = _file_number(file.name) == expected, _file_number(file.name) + 1
        if any(source.counts.values()):
            start, end = source.span if not follows else spans.pop() if spans else (-FOREVER, source.end)
            spans.append((min(start, source.start), max(end, source.end)))  # the clock may have stepped back
    return spans
