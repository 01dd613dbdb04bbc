"""Runs one job for each source side by side, here or on a Dask cluster. One that fails does not stop the rest."""

import multiprocessing
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TypeVar

from smart_recorder.core.errors import Error, InputError, is_out_of_memory
from smart_recorder.sources.search_path import definition_folders, using_definitions

J = TypeVar("J")
R = TypeVar("R")


def run_all(
    work: Callable[[J], R], jobs: Sequence[J], *, workers: int | None, scheduler: str | None
) -> Generator[tuple[J, R | str], None, None]:
    """Each job as it ends, with its result or with the text of its error. `work` is a module's own function."""
    return _on_cluster(work, jobs, scheduler) if scheduler else _here(work, jobs, workers or 1)


def attempt(work: Callable[[J], R], job: J, definitions: Sequence[Path] = ()) -> R | str:
    try:
        with using_definitions(definitions):
            return work(job)
    except Exception as error:
        return _describe(error)


def _here(work: Callable[[J], R], jobs: Sequence[J], workers: int) -> Generator[tuple[J, R | str], None, None]:
    """Each job has a process of its own, so one that is killed, say for its memory, takes no other with it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([work.__module__])
    definitions = definition_folders()

    def isolated(job: J) -> tuple[J, R | str]:
        try:
            with ProcessPoolExecutor(
                1, context, signal.signal, (signal.SIGTERM, signal.default_int_handler)
            ) as process:
                return job, process.submit(attempt, work, job, definitions).result()
        except Exception as error:
            return job, _describe(error)

    threads = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([threads.submit(isolated, job) for job in jobs]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.terminate()
        threads.shutdown()


def _on_cluster(work: Callable[[J], R], jobs: Sequence[J], address: str) -> Generator[tuple[J, R | str], None, None]:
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
        futures = {client.submit(attempt, work, job, definition_folders(), pure=False): job for job in jobs}
        for future in distributed.as_completed(futures):
            try:
                yield futures[future], future.result()
            except Exception as error:
                yield futures[future], _describe(error)


def _describe(error: Exception) -> str:
    if is_out_of_memory(error):
        return "out of memory"
    return str(error) if isinstance(error, Error | OSError) else f"{type(error).__name__}: {error}"
