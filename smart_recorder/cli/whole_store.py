"""What `export` and `frames` share when they are given a store."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from smart_recorder.bags import metadata
from smart_recorder.cli import display, event_filters, many_sources
from smart_recorder.desk.catalog.catalog import Catalog, is_store

if TYPE_CHECKING:
    from smart_recorder.desk.fleet.working import Outcome, Product


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a store, or a folder of runs")
    event_filters.add_options(group)
    many_sources.add_worker_options(group)


def is_meant(arguments: argparse.Namespace) -> bool:
    many_sources.check_jobs(arguments)
    has_filter = any(getattr(arguments, name) not in (None, "", []) for name in event_filters.NAMES)
    if has_filter or is_store(arguments.source):
        return True
    path = Path(arguments.source)
    if not path.is_dir() or (path / metadata.FILE_NAME).exists():
        return False
    from smart_recorder.desk.backtest import runs_in  # late, since one bag needs none of it

    return bool(runs_in(path, lambda _: None))


def run(product: "Product", arguments: argparse.Namespace) -> "Outcome":
    from smart_recorder.desk.fleet.working import Workers, produce

    search, catalog = event_filters.search(arguments), Catalog(arguments.source)
    workers = Workers(arguments.jobs, arguments.scheduler)
    with display.progress_bar(catalog.location) as progress:
        outcome = produce(product, catalog, search, arguments.output, workers, progress)
    display.complain("warning", outcome.warnings)
    return outcome
