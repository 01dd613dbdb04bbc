"""What recording the loads of publish_load.py costs and loses, for all our processes together."""

import argparse
import contextlib
import itertools
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import processes
from processes import HERE, SMART_RECORDER, running
from rosbags.rosbag2 import Reader

from smart_recorder.runs.uploads import read_status

PROFILE = HERE.parent / "config/fastdds_large_messages.xml"
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Case(NamedTuple):
    """`flags` are for publish_load.py. With None, nothing is published."""

    flags: list[str] | None
    has_profile: bool = False


COST_CASES = {
    "reference": Case([], has_profile=True),
    "heavy": Case(["--load", "heavy"], has_profile=True),
    "jpeg": Case(["--load", "jpeg"], has_profile=True),
    "chatty": Case(["--load", "chatty"], has_profile=True),
    "small": Case(["--load", "chatty", "--small-topics", "50", "--small-rate", "10"]),
    "idle": Case(None),
}
LOSS_CASES = {
    "reliable": Case([]),
    "best-effort": Case(["--best-effort"]),
    "reliable-profile": Case([], has_profile=True),
    "best-effort-profile": Case(["--best-effort"], has_profile=True),
}
UPLOAD_CASES = {"exact": "{}", "video": "{video: {topics: [/camera/*]}}"}


class Usage(NamedTuple):
    """`cpu` is in percent of a core."""

    label: str
    cpu: float
    megabytes: float


class Cost(NamedTuple):
    """What one recorder took for one run, in all its processes."""

    cpu: float
    memory: float
    written: float
    lost: float


@contextlib.contextmanager
def load(seconds: float, *flags: object) -> Iterator[subprocess.Popen[str]]:
    command = sys.executable, HERE / "publish_load.py", "--seconds", seconds, *flags
    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as publisher:
        said = ""
        while not (line := publisher.stderr.readline()).startswith("publishing"):
            if not line:
                sys.exit(f"the load did not start: {said}")
            said += line
        yield publisher


def ours(folder: Path, config: str = "") -> list[object]:
    if not config:
        return [*SMART_RECORDER, "record", "-o", folder / "out"]
    (folder / "config.yaml").write_text(config)
    return [*SMART_RECORDER, "record", "--config", folder / "config.yaml", "-o", folder / "out"]


def rosbag2(folder: Path) -> list[object]:
    if not shutil.which("ros2"):
        sys.exit("this measurement needs `ros2 bag record`: source a ROS 2 installation that has rosbag2")
    # Not --all, or it would pay for our status topics.
    topics = "--regex", "^/(points|cam|imu_)"
    return ["ros2", "bag", "record", *topics, "--storage-preset-profile", "zstd_fast", "-o", folder / "bag"]


def use_profile(is_used: bool) -> None:
    """For every process started from now on."""
    for variable in "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE":
        os.environ.pop(variable, None)
        if is_used:
            os.environ[variable] = str(PROFILE)


def wait_until_quiet(pids: list[int]) -> None:
    """Starting up is not what is measured. It is over when half a second takes under a tenth of a core."""
    before = -1.0
    for _ in range(60):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # a command that the start ran has ended
            if (now := sum(map(processes.cpu_seconds, pids))) - before < 0.05:
                return
            before = now
        time.sleep(0.5)


def measure(pids: list[int], seconds: float) -> list[list[Usage]]:
    """For each of `pids`, what it and each of its descendants use. Memory is the median of a sample every second."""
    families = [processes.family(pid) for pid in pids]
    members = [member for family in families for member in family]
    started, before = time.monotonic(), {pid: processes.own_cpu_seconds(pid) for pid in members}
    samples = defaultdict(list)
    while time.monotonic() < started + seconds:
        time.sleep(1)
        for pid in members:
            samples[pid].append(processes.own_megabytes_in_memory(pid))
    elapsed = time.monotonic() - started
    cpu = {pid: 100 * (processes.own_cpu_seconds(pid) - before[pid]) / elapsed for pid in members}
    return [[Usage(processes.label(pid), cpu[pid], median(samples[pid])) for pid in family] for family in families]


def sequences(bag: Path) -> dict[str, list[int]]:
    found = defaultdict(list)
    with Reader(bag) as reader:
        for connection, _, data in reader.messages():
            found[connection.topic].append(struct.unpack_from("<I", data, 8)[0])
    return found


def spooled(folder: Path) -> dict[str, int]:
    info = json.loads(subprocess.check_output([*SMART_RECORDER, "info", folder / "out/spool", "--json"]))
    return {name: topic["count"] for name, topic in info["topics"].items()}


def bagged(folder: Path) -> dict[str, int]:
    with Reader(folder / "bag") as reader:
        return {name: topic.msgcount for name, topic in reader.topics.items()}


RECORDERS = {"ours": (ours, spooled, "out/spool"), "rosbag2": (rosbag2, bagged, "bag")}


def megabytes_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def run_case(case: Case, names: list[str], seconds: int) -> dict[str, tuple[Cost, list[Usage]]]:
    """Records one load with the named recorders at once. It is measured from its first message, so fitting counts."""
    use_profile(case.has_profile)
    with tempfile.TemporaryDirectory() as scratch:
        folder, sent = Path(scratch), {}
        with contextlib.ExitStack() as stack:
            started = [stack.enter_context(running(*RECORDERS[name][0](folder), **QUIET)) for name in names]
            pids = [process.pid for process in started]
            wait_until_quiet(pids)
            if case.flags is None:
                usages = measure(pids, seconds)
            else:
                publisher = stack.enter_context(load(seconds, *case.flags, "--subscribers", len(pids)))
                usages = measure(pids, seconds)
                sent = json.loads(publisher.communicate()[0])["sent"]
            if any(process.poll() is not None for process in started):
                sys.exit("a recorder ended by itself")
        results = {}
        for name, family in zip(names, usages, strict=True):
            _, count, output = RECORDERS[name]
            kept = count(folder) if sent else {}
            total = Cost(
                cpu=sum(usage.cpu for usage in family),
                memory=sum(usage.megabytes for usage in family),
                written=megabytes_in(folder / output),
                lost=sum(number - kept.get(topic, 0) for topic, number in sent.items()),
            )
            results[name] = total, family
    return results


def cost(arguments: argparse.Namespace) -> None:
    """Both recorders take the same messages at the same time, so other work on the machine slows both alike.

    Each figure is the median of the runs. With no config, our spool keeps a load of up to 30 s whole.
    """
    print("| Load | CPU, % | rosbag2 | Ratio | PSS, MB | rosbag2 | Written, MB | rosbag2 | Lost | rosbag2 |")
    print("|---" * 10 + "|")
    groups = [[name] for name in RECORDERS] if arguments.in_turn else [list(RECORDERS)]
    details = []
    for name in arguments.case or COST_CASES:
        costs = defaultdict(list)
        for run, group in itertools.product(range(1, arguments.runs + 1), groups):
            for recorder, (total, family) in run_case(COST_CASES[name], group, arguments.seconds).items():
                costs[recorder].append(total)
                parts = ", ".join(f"{usage.label} {usage.cpu:.1f}% {usage.megabytes:.0f} MB" for usage in family)
                details.append(
                    f"{name}, run {run}, {recorder}: wrote {total.written:.0f} MB, lost {total.lost}; {parts}"
                )
        own, peer = (Cost(*map(median, zip(*costs[recorder], strict=True))) for recorder in RECORDERS)
        print(
            f"| {name} | {own.cpu:.1f} | {peer.cpu:.1f} | {own.cpu / peer.cpu:.2f} "
            f"| {own.memory:.0f} | {peer.memory:.0f} | {own.written:.0f} | {peer.written:.0f} "
            f"| {own.lost:.0f} | {peer.lost:.0f} |",
            flush=True,
        )
    print("", *details, sep="\n")


def record_load(command: list[object], case: Case, seconds: int) -> tuple[dict[str, int], list[list[Usage]]]:
    """The messages sent by topic, and what the recorder and the publisher used."""
    with running(*command, **QUIET) as process:
        wait_until_quiet([process.pid])
        with load(seconds, *case.flags) as publisher:
            usages = measure([process.pid, publisher.pid], seconds)
            return json.loads(publisher.communicate()[0])["sent"], usages


def loss_cells(sent: dict[str, int], kept: dict[str, int]) -> str:
    lost = {topic: number - kept.get(topic, 0) for topic, number in sent.items()}
    small = sum(number for topic, number in lost.items() if topic.startswith("/imu"))
    return f"{sum(sent.values()):,} | {small:,} | {sum(lost.values()) - small}"


def loss(arguments: argparse.Namespace) -> None:
    """The recorders take turns, since one subscriber changes what the publisher does for the other."""
    print("| Publishers | Recorder | Sent | Small lost | Large lost | CPU, % | Publisher's CPU, % |")
    print("|---|---|---|---|---|---|---|")
    config = f"max_backward_time: {arguments.seconds + 60}"  # the spool keeps it all
    recorders = {"ours": (lambda folder: ours(folder, config), spooled), "rosbag2": (rosbag2, bagged)}
    for name, recorder in itertools.product(arguments.case or LOSS_CASES, arguments.recorder or recorders):
        case, (command, count) = LOSS_CASES[name], recorders[recorder]
        use_profile(case.has_profile)
        with tempfile.TemporaryDirectory() as scratch:
            sent, usages = record_load(command(Path(scratch)), case, arguments.seconds)
            losses = loss_cells(sent, count(Path(scratch)))
        cpu, publisher_cpu = (sum(usage.cpu for usage in family) for family in usages)
        print(f"| {name} | {recorder} | {losses} | {cpu:.0f} | {publisher_cpu:.0f} |", flush=True)


def upload(arguments: argparse.Namespace) -> None:
    """Loss with the profile, while a clip is cut every 3 s and uploaded to a folder. Publishers are best-effort."""
    print("| Clips | Sent | Small lost | Large lost | Clips cut | Uploaded | MB in the store | CPU, % |")
    print("|---|---|---|---|---|---|---|---|")
    use_profile(True)
    for name in arguments.case or UPLOAD_CASES:
        config = f"""
            max_backward_time: {arguments.seconds + 60}
            triggers: [{{type: regular_interval, period: 3, backward_time: {arguments.span}, forward_time: 0}}]
            upload: {{to: store}}
            output: {UPLOAD_CASES[name]}
        """
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            sent, usages = record_load(ours(folder, config), LOSS_CASES["best-effort-profile"], arguments.seconds)
            listings = [path.read_text() for path in folder.glob("out/2*/clips/*/metadata.yaml")]
            clips = f"{len(listings)}, {sum('CompressedVideo' in text for text in listings)} with video"
            stored = megabytes_in(folder / "store")
            cpu = ", ".join(f"{usage.label} {usage.cpu:.0f}" for usage in usages[0])
            losses, uploaded = loss_cells(sent, spooled(folder)), read_status(folder / "out").uploaded_clips
            print(f"| {name} | {losses} | {clips} | {uploaded} | {stored:.1f} | {cpu} |", flush=True)


def clip(arguments: argparse.Namespace) -> None:
    """60 s, with a 25 + 10 s event. The clip is read with rosbags, by the sequence number in each message.

    A load that starts late or falls behind also leaves fewer than 350 clouds, so those that it sent are counted too.
    """
    print("| Publishers | Clouds sent in the span | In the clip | Topics with a gap | Complete | Peak MB |")
    print("|---|---|---|---|---|---|")
    config = "triggers: [{type: regular_interval, period: 35, backward_time: 25, forward_time: 10}]\nstop_timeout: 100"
    for name in arguments.case or LOSS_CASES:
        use_profile(LOSS_CASES[name].has_profile)
        with tempfile.TemporaryDirectory() as scratch:
            folder, memory = Path(scratch), 0.0
            with running(*ours(folder, config), **QUIET) as recorder, load(60, *LOSS_CASES[name].flags) as publisher:
                while publisher.poll() is None:
                    memory = max(memory, processes.megabytes_in_memory(recorder.pid))
                    time.sleep(1)
                report = json.loads(publisher.stdout.readline())
            first_clip = min(folder.glob("out/2*/clips/*"))
            kept, manifest = sequences(first_clip), json.loads((first_clip / "clip.json").read_text())
            due = sum(manifest["begin"] <= moment <= manifest["end"] for moment in report["cloud_times"])
            gaps = sum(kept[topic] != list(range(kept[topic][0], kept[topic][-1] + 1)) for topic in report["sent"])
            cells = name, due, len(kept["/points"]), gaps, manifest["complete"], round(memory)
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def soak(arguments: argparse.Namespace) -> None:
    """A topic comes and another goes every second, and every two minutes 200 events come at once."""
    import rclpy
    from std_msgs.msg import String

    from smart_recorder.msg import Interval
    from smart_recorder.nodes.conversions import latched, stamp

    rclpy.init()
    node = rclpy.create_node("churn")
    intervals, publishers = node.create_publisher(Interval, "/smart_recorder/intervals", 1000), []
    config = "output: {max_size: 2GB}"
    with (
        tempfile.TemporaryDirectory() as folder,
        running(*ours(Path(folder), config), **QUIET) as recorder,
        load(60 * arguments.minutes + 5),
    ):
        print("| Minute | Median memory, MB | Peak memory, MB |\n|---|---|---|")
        started, samples = time.monotonic(), []
        for second in range(1, 60 * arguments.minutes + 1):
            time.sleep(max(0.0, started + second - time.monotonic()))
            publishers.append(node.create_publisher(String, f"/churn_{second % 300}", latched() if second % 2 else 10))
            if len(publishers) > 10:
                node.destroy_publisher(publishers.pop(0))
            for publisher in publishers:
                publisher.publish(String(data=str(second)))
            for _ in range(200 if second % 120 == 30 else 0):
                now = time.time_ns()
                begin, end = now - random.randrange(10**10), now + random.randrange(2 * 10**9)
                intervals.publish(Interval(trigger="storm", time=stamp(now), begin=stamp(begin), end=stamp(end)))
            samples.append(processes.megabytes_in_memory(recorder.pid))
            if second % 120 == 0:
                print(f"| {second // 60} | {sorted(samples)[len(samples) // 2]:.0f} | {max(samples):.0f} |", flush=True)
                samples = []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    measurements = parser.add_subparsers(required=True, metavar="cost, loss, upload, clip or soak")
    parsers = {}
    for run, cases in (cost, COST_CASES), (loss, LOSS_CASES), (upload, UPLOAD_CASES), (clip, LOSS_CASES), (soak, None):
        parsers[run] = measurements.add_parser(run.__name__, description=run.__doc__)
        parsers[run].set_defaults(run=run)
        if cases:
            parsers[run].add_argument("--case", action="append", choices=cases, help="only this one; can be repeated")
    for run, seconds in (cost, 12), (loss, 20), (upload, 20):
        parsers[run].add_argument("--seconds", type=int, default=seconds)
    parsers[cost].add_argument("--runs", type=int, default=3)
    parsers[cost].add_argument("--in-turn", action="store_true", help="one recorder after the other, not both at once")
    parsers[loss].add_argument("--recorder", action="append", choices=["ours", "rosbag2"], help="only this one")
    parsers[upload].add_argument("--span", type=float, default=1, help="the seconds in each clip")
    parsers[soak].add_argument("--minutes", type=int, default=20)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
