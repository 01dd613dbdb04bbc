"""How long the catalog takes to build, to refresh and to answer, for a fleet's events in a folder store."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

from smart_recorder.core.model import Event, Position
from smart_recorder.core.units import SECOND
from smart_recorder.desk.catalog.catalog import Catalog, Filter
from smart_recorder.store import layout
from smart_recorder.store.client import Store

TRIGGERS = "hard_brake", "swerve", "bumper_crash", "silence", "regular_interval"
EVENTS_A_RUN = 20
WHERES = (
    "value > 9.9",
    "value > 5",
    "abs(value) > 5 and priority >= 50 or trigger == 'swerve'",
    "clip_state == 'on_robot' and vehicle in ('rover1', 'rover2')",
    "inside(position.longitude, position.latitude, [(8, 47), (9, 47), (9, 48)])",
    "matches(description, 'at 12.*m/s')",
)


def write_store(root: Path, vehicles: int, events: int) -> None:
    """Each event has its own clip, value, position and description. Each run is one file of the log."""
    store, rng, now = Store(str(root)), random.Random(1), time.time_ns()
    for vehicle in range(vehicles):
        name = f"rover{vehicle}"
        store.put(layout.heartbeat_key(name), f'{{"vehicle": "{name}", "time": {now}}}'.encode())
        for run in range(events // vehicles // EVENTS_A_RUN):
            records: list[layout.Record] = []
            for _ in range(EVENTS_A_RUN):
                key, moment = f"{rng.getrandbits(64):016x}", now - rng.randrange(90 * 86400 * SECOND)
                place = Position("/gps/fix", moment, 47 + rng.random(), 8 + rng.random(), 400.0)
                text, span = f"braked at {rng.uniform(0, 30):.4f} m/s", (moment - 10 * SECOND, moment + 5 * SECOND)
                facts = {"value": rng.uniform(0, 10), "vehicle": name, "run": f"run{run}", "clip": key}
                event = Event(
                    key, rng.choice(TRIGGERS), text, moment, *span, rng.choice((0, 50)), position=place, **facts
                )
                records += [layout.ClipListed(key, event.run, key, 0, 10**8, True), layout.EventListed(event, key)]
                if rng.random() < 0.5:
                    records.append(layout.ClipStored(key, (layout.StoredFile("0_0.hyf", 2, (key * 4,)),)))
                    for stand_in in (layout.part_key(name, key * 4), layout.clip_file_key(name, key, layout.MANIFEST)):
                        (root / stand_in).parent.mkdir(parents=True, exist_ok=True)
                        (root / stand_in).write_bytes(b"{}")
            store.put(layout.log_key(name, run + 1), layout.log_file(records))


def report(label: str, action: Callable[[], object], repeats: int = 3) -> None:
    timings = []
    for _ in range(repeats):
        wall, cpu = time.monotonic(), sum(os.times()[:4])
        action()
        timings.append((time.monotonic() - wall, sum(os.times()[:4]) - cpu))
    print(f"| {label} | {min(t[0] for t in timings):.2f} | {min(t[1] for t in timings):.2f} |", flush=True)


def page(catalog: Catalog, wanted: Filter, offset: int = 0) -> object:
    lists = catalog.vehicles(), catalog.vehicle_names(), catalog.triggers()
    return lists, catalog.count(wanted), catalog.histogram(wanted), catalog.events(wanted, 50, offset)


def measure(root: Path, repeats: int) -> None:
    catalog = Catalog(root)
    print("| What | Wall, s | CPU, s |\n|---|---|---|")
    report("the first refresh", catalog.refresh, 1)
    with mock.patch.object(Store, "get", side_effect=AssertionError("a refresh read an old file")):
        report("a refresh with nothing new", partial(catalog.refresh, trust=3600), repeats)
        with mock.patch("smart_recorder.desk.catalog.logs._LONGEST_TRUST", 0):
            report("the same with a check of every robot", catalog.refresh, repeats)
    report("a page", partial(page, catalog, Filter()), repeats)
    report("the last page", partial(page, catalog, Filter(), catalog.count() - 50), repeats)
    for where in WHERES:
        times = iter(range(repeats))  # a filter of its own each time, so that no answer is remembered
        report(f"a page where `{where}`", lambda: page(catalog, Filter(next(times), where=where)), repeats)  # noqa: B023
    for flags in (
        ["--since", "7d", "--trigger", "hard_brake", "--where", "value > 5"],
        ["--vehicle", "rover7", "--json"],
        *(["--where", where, "--json"] for where in WHERES),
        ["--json"],
        [],
    ):
        command = [sys.executable, "-m", "smart_recorder", "events", str(root), *flags]
        action = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        report(f"`{' '.join(['events', *flags])}`", action, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, default=100)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the store and the catalog stay for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        if not (folder / "store").exists():
            (folder / "store").mkdir(parents=True)
            write_store(folder / "store", arguments.vehicles, arguments.events)
        measure(folder / "store", arguments.repeats)
