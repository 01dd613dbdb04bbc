import argparse
import json
import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from smart_recorder.cli import display, many_sources
from smart_recorder.config.loader import dump_config, load_config
from smart_recorder.config.schema import Config
from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.desk import strongest
from smart_recorder.desk.backtest import StoredJob, run_any_job, runs_in, stored_jobs
from smart_recorder.desk.catalog.catalog import Catalog, Vehicle, is_store
from smart_recorder.offline.backtest import Job, Trial, trigger_names
from smart_recorder.offline.backtest_figures import figures
from smart_recorder.offline.workers import attempt, run_all
from smart_recorder.sources.search_path import definition_folders
from smart_recorder.store.orders import MAX_OPEN

_HEADS = "Hours", "Firings", "Per hour", "Busiest hour", "In budget", "Size"


def configure(parser: argparse.ArgumentParser) -> None:
    many_sources.add_arguments(parser, takes_stores=True)
    parser.add_argument("--json", action="store_true", help="print every figure and event as JSON")
    parser.add_argument(
        "--request", metavar="N", type=int, help="ask the robots of a store for the clips of the N strongest firings"
    )


def run(arguments: argparse.Namespace) -> int:
    needs_workers, config = many_sources.needs_workers(arguments), load_config(arguments.config)
    if arguments.request is not None and not 1 <= arguments.request <= MAX_OPEN:
        raise InputError(f"--request is {arguments.request}, but must be from 1 to {MAX_OPEN}")
    if arguments.request and not all(map(is_store, arguments.sources)):
        raise InputError("--request needs a store, since only through one can a robot be asked")
    problems: list[str] = []
    jobs = _jobs(arguments.sources, dump_config(config), arguments.namespace, problems)
    found: dict[Job | StoredJob, Trial | str] = {}
    with display.progress_bar(formatting.counted(len(jobs), "source")) as progress:
        if needs_workers:
            ended = run_all(run_any_job, list(jobs), workers=arguments.jobs, scheduler=arguments.scheduler)
            with closing(ended):
                for job, outcome in ended:
                    found[job] = outcome
                    progress(len(found) / len(jobs))
        else:
            work = partial(run_any_job, progress=lambda share: progress((len(found) + share) / len(jobs)))
            for job in jobs:
                found[job] = attempt(work, job, definition_folders())
    outcomes = {name: found[job] for job, name in jobs.items()}
    trials = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Trial)}
    summary = figures(outcomes, trigger_names(config))
    if arguments.json:
        print(json.dumps(summary, indent=2))
    elif trials:
        _print_summary(summary)
    many_sources.print_warnings([(name, trial.warnings) for name, trial in trials.items()])
    display.complain("failed", [f"{name}: {error}" for name, error in outcomes.items() if isinstance(error, str)])
    is_damaged = display.report_damage(problems + [line for trial in trials.values() for line in trial.damage])
    is_unmet = bool(arguments.request) and not _request(found, config, arguments.request, as_json=arguments.json)
    return 2 if summary["failed"] else max(is_damaged, is_unmet)


def _request(found: dict[Job | StoredJob, Trial | str], config: Config, count: int, *, as_json: bool) -> bool:
    """Returns whether each of the strongest firings could be asked for."""
    stored = {job: trial for job, trial in found.items() if isinstance(job, StoredJob) and isinstance(trial, Trial)}
    catalogs = {location: Catalog(location) for location in {job.location for job in stored}}
    vehicles = {(catalog, vehicle.robot): vehicle for catalog in catalogs.values() for vehicle in catalog.vehicles()}
    firings = [
        strongest.Firing(catalogs[job.location], job.run, event)
        for job, trial in stored.items()
        for event in trial.total.events
    ]
    unmet = []
    for firing in strongest.strongest(firings, config, count):
        robot = firing.run.robot
        vehicle = vehicles.get((firing.catalog, robot)) or Vehicle(robot, robot, None, None, 0, None, 0, 0, 0)
        try:
            line = f"{vehicle.name}: {firing} {strongest.request(firing, vehicle)}"
            print(display.printable(line), file=sys.stderr if as_json else sys.stdout)
        except InputError as error:
            unmet.append(f"{firing}: {error}")
    display.complain("not requested", unmet)
    return not unmet


def _jobs(sources: list[str], config: str, namespace: str | None, problems: list[str]) -> dict[Job | StoredJob, str]:
    """Each with its name. One that is named twice counts once."""
    jobs: dict[Job | StoredJob, str] = {}
    for source in sources:
        if is_store(source):
            catalog = Catalog(source)
            problems += catalog.refresh()
            if not (stored := stored_jobs(catalog, config, namespace)):
                display.report_damage(problems)
                raise InputError(f"{catalog.location} holds no uploaded clip and no continuous file")
            for name, job in stored.items():
                jobs.setdefault(job, name)
        else:
            for path in runs_in(Path(source), problems.append) or [Path(source)]:
                jobs.setdefault(Job(Path(os.path.realpath(path)), config, namespace), str(path))
    return jobs


def _print_summary(summary: dict[str, Any]) -> None:
    rows = [(name, *_cells(own), _values(own["values"])) for name, own in summary["triggers"].items()]
    display.print_table(
        [("Trigger", *_HEADS, "Values: min, median, max"), *rows, ("all", *_cells(summary), "")], "<>>>>>><"
    )
    if len(summary["sources"]) > 1:
        rows = []
        for source in (source for source in summary["sources"] if source["error"] is None):
            rows.append((source["source"], *_cells(source)))
            rows += [(f"  {name}", *_cells(own)) for name, own in source["triggers"].items() if own["firings"]]
        print()
        display.print_table([("Source", *_HEADS), *rows], "<>>>>>>")
    print("\nSizes are of the messages in the clips, before compression.")
    if summary["events_not_shown"]:
        events = formatting.counted(summary["events_not_shown"], "event")
        print(f"For {events} the size is not known, since the source no longer has the large topics of that time.")
    if summary["sample_bytes"] is None:
        print("The size of the samples is not known, since a source has been cut.")
    elif summary["sample_bytes"]:
        print(f"Samples add {formatting.size(summary['sample_bytes'])}.")


def _cells(own: dict[str, Any]) -> tuple[object, ...]:
    rate = "-" if own["per_hour"] is None else f"{own['per_hour']:.1f}"
    size = ("at least " if own["bytes"] is None else "") + formatting.size(own["bytes_shown"])
    busiest = max(own["by_hour"].values(), default=0)
    return f"{own['hours']:.2f}", own["firings"], rate, busiest, own["within_budget"], size


def _values(spread: dict[str, float] | None) -> str:
    return ", ".join(f"{spread[key]:.4g}" for key in ("min", "median", "max")) if spread else ""
