"""Many sources side by side. One that fails does not stop the rest, and those that are finished are skipped."""

import multiprocessing
import signal
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from smart_recorder.clips.layout import RECEIPT_FILE
from smart_recorder.config.loader import parse_config
from smart_recorder.core import files
from smart_recorder.core.errors import Error, InputError
from smart_recorder.offline.process import Layout, Result, default_output, post_process, receipt
from smart_recorder.sources.search_path import definition_folders, using_definitions


class Job(NamedTuple):
    """The config travels as YAML, since a worker may be on another machine."""

    source: Path
    output: Path
    config: str
    layout: Layout
    dry_run: bool
    namespace: str | None = None


class Outcome(NamedTuple):
    """With neither a result nor an error, the job was already finished."""

    job: Job
    result: Result | None = None
    error: str = ""
    damage: Sequence[str] = ()


def assign_outputs(sources: Sequence[Path], folder: Path | None) -> dict[Path, Path]:
    sources = list(dict.fromkeys(source.resolve() if ".." in source.parts else source.absolute() for source in sources))
    outputs = (
        _name_outputs(sources, folder.absolute()) if folder else {source: default_output(source) for source in sources}
    )
    # On a second run, the shell's pattern also matches what the first one wrote.
    written = {*outputs.values(), folder and folder.absolute()}
    return {source: output for source, output in outputs.items() if source == output or source not in written}


def _name_outputs(sources: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """A source keeps the output that it has. Others that share a name are told apart by their parent folders."""
    if (folder / RECEIPT_FILE).exists():
        raise InputError(f"{folder} is the output of a single source, and is never changed")
    owners = {path.parent.name: files.read_object(path).get("source") for path in folder.glob(f"*/{RECEIPT_FILE}")}
    earlier = {owner: name for name, owner in owners.items()}
    settled = {source: earlier[str(source.resolve())] for source in sources if str(source.resolve()) in earlier}
    depths = {source: 1 for source in sources if source not in settled}
    for _ in range(max(len(source.parts) for source in sources)):
        names = {source: "_".join(source.parts[1:][-depth:]) for source, depth in depths.items()}
        uses = Counter([*names.values(), *owners])
        depths = {source: depth + (uses[names[source]] > 1) for source, depth in depths.items()}
    names |= settled
    return {source: folder / names[source] for source in sources}


def run_job(job: Job, definitions: Sequence[Path] = ()) -> Outcome:
    try:
        with using_definitions(definitions):
            return _run(job)
    except Exception as error:
        return _failed(job, error)


def _run(job: Job) -> Outcome:
    config = parse_config(job.config.encode(), "the config")
    if not job.dry_run and (stored := files.read_object(job.output / RECEIPT_FILE)):
        if not receipt(job.source, config, job.layout, job.namespace).items() <= stored.items():
            raise InputError(f"{job.output} was made from another source or config, and is never overwritten")
        return Outcome(job, damage=stored["damage"])
    result = post_process(
        job.source, job.output, config=config, layout=job.layout, namespace=job.namespace, dry_run=job.dry_run
    )
    return Outcome(job, result, damage=result.damage)


def run_here(jobs: Sequence[Job], workers: int) -> Generator[Outcome, None, None]:
    """Each job has a process of its own, so one that is killed, say for its memory, takes no other with it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    definitions = definition_folders()

    def isolated(job: Job) -> Outcome:
        try:
            with ProcessPoolExecutor(
                1, context, signal.signal, (signal.SIGTERM, signal.default_int_handler)
            ) as process:
                return process.submit(run_job, job, definitions).result()
        except Exception as error:
            return _failed(job, error)

    threads = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([threads.submit(isolated, job) for job in jobs]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.terminate()
        threads.shutdown()


def run_on_cluster(jobs: Sequence[Job], address: str) -> Generator[Outcome, None, None]:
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
        futures = {client.submit(run_job, job, definition_folders(), pure=False): job for job in jobs}
        for future in distributed.as_completed(futures):
            try:
                yield future.result()
            except Exception as error:
                yield _failed(futures[future], error)


def _failed(job: Job, error: Exception) -> Outcome:
    return Outcome(job, error=str(error) if isinstance(error, Error | OSError) else f"{type(error).__name__}: {error}")
