import argparse
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from smart_recorder.cli import display, many_sources
from smart_recorder.config.loader import dump_config, load_config
from smart_recorder.config.schema import Config
from smart_recorder.core import formatting
from smart_recorder.core.units import SECOND
from smart_recorder.offline.jobs import Job, assign_outputs, run_job
from smart_recorder.offline.process import Result, post_process
from smart_recorder.offline.workers import run_all


def configure(parser: argparse.ArgumentParser) -> None:
    many_sources.add_arguments(parser)
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, help="default: the source plus _restored")
    parser.add_argument("--layout", choices=("merged", "clips"), default="merged", help="one bag, or a run folder")
    parser.add_argument(
        "--format", choices=("mcap", "hyperframe"), help="default: Cyber records for a Cyber source, or else a bag"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the events and the expected size; write nothing")


def run(arguments: argparse.Namespace) -> int:
    needs_workers = many_sources.needs_workers(arguments)
    config = load_config(arguments.config)
    if arguments.format:
        storage = "mcap" if arguments.format == "mcap" else config.output.storage
        config = replace(config, output=replace(config.output, format=arguments.format, storage=storage))
    if needs_workers:
        return _run_many(arguments, config)
    (source,) = arguments.sources
    with display.progress_bar(source.name) as progress:
        options = {"layout": arguments.layout, "dry_run": arguments.dry_run, "namespace": arguments.namespace}
        result = post_process(source, arguments.output, config=config, progress=progress, **options)
    _print_summary(result, dry_run=arguments.dry_run)
    display.complain("warning", result.warnings)
    return display.report_damage(result.damage)


def _run_many(arguments: argparse.Namespace, config: Config) -> int:
    outputs, text = assign_outputs(arguments.sources, arguments.output), dump_config(config)
    jobs = [
        Job(source, output, text, arguments.layout, arguments.dry_run, arguments.namespace)
        for source, output in outputs.items()
    ]
    outcomes = run_all(run_job, jobs, workers=arguments.jobs, scheduler=arguments.scheduler)
    done = skipped = failed = damaged = 0
    warnings: list[tuple[str, list[str]]] = []
    with closing(outcomes), display.progress_bar(f"{len(jobs)} sources") as progress:
        for job, outcome in outcomes:
            result, damage = (None, ()) if isinstance(outcome, str) else outcome
            damaged += bool(damage)
            display.complain("damage", damage)
            if result:
                done += 1
                print(f"\n{display.printable(job.source)}")
                _print_summary(result, dry_run=job.dry_run)
                warnings.append((job.source.name, result.warnings))
            elif isinstance(outcome, str):
                failed += 1
                display.complain("failed", [f"{job.source}: {outcome}"])
            else:
                skipped += 1
                print(f"skipped {display.printable(job.source)}: {display.printable(job.output)} is finished")
            progress((done + skipped + failed) / len(jobs))
    many_sources.print_warnings(warnings)
    print(f"\n{done} done, {skipped} skipped, {failed} failed, {damaged} with damage")
    return 2 if failed else 1 if damaged else 0


def _print_summary(result: Result, *, dry_run: bool) -> None:
    print(formatting.counted(len(result.events), "event"))
    events = [
        (
            f"{(event.time - result.start) / SECOND:9.2f} s",
            event.trigger,
            event.description + f" (not kept: {event.skipped})" * bool(event.skipped),
        )
        for event in result.events
    ]
    display.print_table(events, "><<")
    rows: list[tuple[object, ...]] = [("Topic", "Class", "Messages", "Kept", "Size", "Kept", "Saved")]
    for name, topic in result.topics.items():
        saved = (
            f"{1 - topic.kept_bytes / topic.bytes:.0%}"
            if topic.bytes and topic.kept_messages < topic.messages
            else "0%"
        )
        sizes = formatting.size(topic.bytes), formatting.size(topic.kept_bytes)
        rows.append((name, "large" if topic.large else "small", topic.messages, topic.kept_messages, *sizes, saved))
    print()
    display.print_table(rows, "<<>>>>>")
    seen = formatting.size(sum(topic.bytes for topic in result.topics.values()))
    action = "Expected size: about" if dry_run else "Wrote"
    print(f"\n{action} {formatting.size(result.size)}, of {seen} seen, to {display.printable(result.output)}")
