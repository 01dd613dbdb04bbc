"""Many sources side by side. One that fails does not stop the rest, and those that are finished are skipped."""

import json
import multiprocessing
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from smart_recorder.config.loader import parse_config
from smart_recorder.offline.process import RECEIPT_FILE, Layout, Result, default_output, post_process, receipt
from smart_recorder.words import Error, InputError


class Job(NamedTuple):
    """The config travels as YAML, since a worker may be on another machine."""

    source: Path
    output: Path
    config: str
    layout: Layout
    dry_run: bool


class Outcome(NamedTuple):
    """With neither a result nor an error, the job was already finished."""

    job: Job
    result: Result | None = None
    error: str = ""


def assign_outputs(sources: Sequence[Path], folder: Path | None) -> dict[Path, Path]:
    """Sources that share a name are told apart by as many of their parent folders as that takes."""
    sources = list(dict.fromkeys(source.resolve() if ".." in source.parts else source.absolute() for source in sources))
    if folder is None:
        outputs = {source: default_output(source) for source in sources}
    elif len(sources) == 1:
        outputs = {sources[0]: folder.absolute()}
    else:
        depths = dict.fromkeys(sources, 1)
        for _ in range(max(len(source.parts) for source in sources)):
            names = {source: "_".join(source.parts[1:][-depth:]) for source, depth in depths.items()}
            uses = Counter(names.values())
            depths = {source: depth + (uses[names[source]] > 1) for source, depth in depths.items()}
        outputs = {source: folder.absolute() / name for source, name in names.items()}
    # On a second run, the shell's pattern also matches what the first one wrote.
    written = {*outputs.values(), folder and folder.absolute()}
    return {source: output for source, output in outputs.items() if source == output or source not in written}


def run_job(job: Job) -> Outcome:
    try:
        config = parse_config(job.config.encode(), "the config")
        if (path := job.output / RECEIPT_FILE).exists() and not job.dry_run:
            if not receipt(job.source, config, job.layout).items() <= json.loads(path.read_bytes()).items():
                raise InputError(f"{job.output} was made from another source or config, and is never overwritten")
            return Outcome(job)
        return Outcome(job, post_process(job.source, job.output, config=config, layout=job.layout, dry_run=job.dry_run))
    except Exception as error:
        return _failed(job, error)


def run_here(jobs: Sequence[Job], workers: int) -> Iterator[Outcome]:
    """Each job has a process of its own, so one that is killed, say for its memory, takes no other with it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])

    def isolated(job: Job) -> Outcome:
        try:
            with ProcessPoolExecutor(1, mp_context=context) as process:
                return process.submit(run_job, job).result()
        except Exception as error:
            return _failed(job, error)

    threads = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([threads.submit(isolated, job) for job in jobs]):
            yield future.result()
    finally:
        threads.shutdown(cancel_futures=True)


def run_on_cluster(jobs: Sequence[Job], address: str) -> Iterator[Outcome]:
    """The workers need smart_recorder installed, and the same paths."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install distributed") from None
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        futures = {client.submit(run_job, job, pure=False): job for job in jobs}
        for future in distributed.as_completed(futures):
            try:
                yield future.result()
            except Exception as error:
                yield _failed(futures[future], error)


def _failed(job: Job, error: Exception) -> Outcome:
    return Outcome(job, error=str(error) if isinstance(error, Error | OSError) else f"{type(error).__name__}: {error}")
