"""What the demo does before and after its drive, whether the verb or the launch file started it."""

import importlib.util
import random
import shlex
import shutil
import sys
from collections.abc import MutableMapping
from dataclasses import replace
from pathlib import Path

from smart_recorder.config.loader import load_config
from smart_recorder.config.schema import Config, Upload
from smart_recorder.core import files, formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import STATS_TOPIC
from smart_recorder.core.units import SECOND
from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.desk.moment.bag import write_bag
from smart_recorder.desk.moment.question import Question
from smart_recorder.desk.moment.requests import progress_of, request_rest
from smart_recorder.report.page import write_report
from smart_recorder.runs.layout import CONTINUOUS
from smart_recorder.runs.record import run_age
from smart_recorder.runs.walker import find_clips, is_run, recorded_runs
from smart_recorder.sources import open_source
from smart_recorder.sources.recorded import decoded, own_namespace, recorded_events
from smart_recorder.uploader.uploader import Uploader

DEMO_OUTPUT = "demo_output"
ISOLATED = "SMART_RECORDER_DEMO"  # the variable by which the simulated vehicle knows that it may publish

_STORE = "store"
_QUIET_MOMENT = 3 * SECOND  # into the drive, before any event's span
_SERVING_NEEDS = "obstore", "flask", "waitress"
_SPARE_DOMAINS = range(215, 233)  # valid, clear of Linux's ephemeral ports, and seldom used


def isolate(environment: MutableMapping[str, str], domain: int | None) -> str:
    """Confines the demo to this host and to a ROS domain of its own, and returns a line that says so.

    The demo publishes /odom, which must never reach a real robot, even one on this host.
    """
    spare = [number for number in _SPARE_DOMAINS if str(number) != environment.get("ROS_DOMAIN_ID")]
    domain = random.choice(spare) if domain is None else domain
    environment[ISOLATED] = "1"
    environment.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if environment.get("ROS_DISTRO") == "humble":
        environment["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        environment.pop(name, None)
    return f"Driving a simulated vehicle, on this host only, in ROS_DOMAIN_ID={domain}."


def newest_run(output: Path) -> Path:
    runs = list(filter(is_run, recorded_runs(output)))
    if not runs:
        raise InputError(f"nothing was recorded in {output}")
    return max(runs, key=run_age)


def summarize(output: Path) -> str:
    """Writes the report of the newest run, uploads the run, and returns a summary for the terminal."""
    run = newest_run(output)
    source, report = open_source(run), run.with_name(f"{run.name}.html")
    write_report(run, report)
    *_, (_, stats) = decoded(source, own_namespace(source) + STATS_TOPIC)
    seen, kept = sum(topic.received_bytes for topic in stats.topics), files.size_of(run)
    events = (
        f"  {(e.time - source.start) / SECOND:5.1f} s  {e.trigger}: {e.description}" for e in recorded_events(source)
    )
    bags = (f"  {formatting.size(files.size_of(bag)):>9}  {bag}" for bag in (*find_clips(run, print), run / CONTINUOUS))
    totals = f"Seen {formatting.size(seen)}, kept {formatting.size(kept)} ({kept / seen:.1%})."
    lines = ["", "Events", *events, "Clips, and the small topics", *bags, totals, f"Report: {report}"]
    return "\n".join([*lines, *_upload(output, source.start + _QUIET_MOMENT)])


def _upload(output: Path, moment: int) -> list[str]:
    """Into a folder store. Returns the lines that say how to browse it."""
    missing = [name for name in _SERVING_NEEDS if not importlib.util.find_spec(name)]
    served, lines = output, []  # `serve` also takes a folder of runs
    if "obstore" not in missing:
        served = output / _STORE
        config = replace(load_config("demo"), upload=Upload(to=str(served.resolve())))
        uploader = Uploader(output.resolve(), config)
        if uploader.run_once():
            lines = [f"Store: {served}", _fetch_moment(output, config, moment)]
        else:
            lines = [f"Not uploaded: {problem}" for problem in uploader.problems]
    lines.append("To browse the events, run:")
    if missing:
        lines.append(f"  {shlex.join([sys.executable, '-m', 'pip', 'install', *missing])}   # the extra 'fleet'")
    return [*lines, f"  {shlex.join([*_own_command(), 'serve', str(served)])}"]


def _fetch_moment(output: Path, config: Config, moment: int) -> str:
    """Plays both the desk that runs `get --at --request` and the parked robot that answers."""
    question = Question(config.static_info.vehicle.name, moment, moment - SECOND // 2, moment + SECOND // 2)
    catalog = Catalog(output / _STORE)
    catalog.refresh()
    refusals = request_rest(catalog, question)
    Uploader(output.resolve(), config).run_once()
    catalog.refresh()
    progress = progress_of(catalog, question)
    if problems := [*refusals, *progress.unmet, *progress.waiting]:
        return f"No moment could be fetched from the history: {problems[0]}"
    bag = output / f"moment_{moment // SECOND}"
    write_bag(catalog, question, progress.shifts, bag)
    return f"No trigger fired at {_QUIET_MOMENT / SECOND:.1f} s, so the desk asked the vehicle for that second: {bag}"


def _own_command() -> list[str]:
    """`make demo` does not put its virtual environment on the PATH."""
    script = Path(sys.executable).with_name("smart_recorder")
    if shutil.which(script.name) == str(script):
        return [script.name]
    if not script.exists():
        return [sys.executable, "-m", script.name]
    return [str(script.relative_to(Path.cwd()) if Path.cwd() in script.parents[2:] else script)]
