"""export and frames on a folder store, beside a loop over get and the one-bag verb. Run it with PYTHONPATH=test."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from smart_recorder.clips.manifest import read_manifest

from support import scenes
from support.stores import StoredRobot

VERBS = {"export": ["--topics", "/odom"], "frames": []}


def write_store(root: Path, clip: Path, vehicles: int) -> None:
    """Each vehicle has one event, with a copy of the clip."""
    manifest = read_manifest(clip)
    assert manifest
    for number in range(vehicles):
        robot = StoredRobot(root, f"rover{number}")
        robot.heartbeat(robot.robot)
        event = replace(manifest.events[0], id=f"event{number:04d}", vehicle=robot.robot)
        robot.list_clip(clip, f"clip{number}", events=[event])
        robot.store_clip(clip, f"clip{number}")


def seconds(*commands: list[object]) -> tuple[float, float]:
    """Returns the wall time and the CPU time."""
    wall, cpu = time.monotonic(), sum(os.times()[2:4])
    for words in commands:
        subprocess.run([sys.executable, "-m", "smart_recorder", *map(str, words)], capture_output=True, check=True)
    return time.monotonic() - wall, sum(os.times()[2:4]) - cpu


def measure(folder: Path, clip: Path, vehicles: int, sample: int) -> None:
    store = folder / "store"
    write_store(store, clip, vehicles)
    seconds(["events", store])  # so that both sides find the catalog built
    for verb, flags in VERBS.items():
        ours = seconds([verb, store, "--trigger", "brake", *flags, "-o", folder / verb])
        commands: list[list[object]] = []
        for number in range(sample):
            bag = folder / f"{verb}_bag{number}"
            commands += [["get", store, f"event{number:04d}", "-o", bag], [verb, bag, *flags, "-o", f"{bag}_out"]]
        loop = [figure * vehicles / sample for figure in seconds(*commands)]
        print(f"| `{verb}` | {vehicles} | {ours[0]:.1f} ({ours[1]:.1f}) | {loop[0]:.1f} ({loop[1]:.1f}) |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--sample", type=int, default=3, help="the loop runs for this many, and is scaled up")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        source = scenes.clip_of_a_drive(Path(scratch))
        print("| Verb | Vehicles | On the store, s (CPU) | The loop, s (CPU) |\n|---|---|---|---|")
        for count in arguments.vehicles:
            measure(Path(scratch, str(count)), source, count, min(arguments.sample, count))
