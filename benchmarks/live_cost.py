"""What recording the reference load (publish_load.py) costs and loses, for all our processes together."""

import argparse
import contextlib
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

import processes
from processes import HERE, SMART_RECORDER, running
from rosbags.rosbag2 import Reader

PROFILE = HERE.parent / "config/fastdds_large_messages.xml"
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextlib.contextmanager
def load(seconds: float, *flags: str) -> Iterator[subprocess.Popen[str]]:
    command = sys.executable, HERE / "publish_load.py", "--seconds", seconds, *flags
    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as publisher:
        for line in publisher.stderr:
            if line.startswith("publishing"):
                break
        yield publisher
        publisher.wait()


def ours(folder: Path, config: str) -> list[object]:
    (folder / "config.yaml").write_text(config)
    return [*SMART_RECORDER, "record", "--config", folder / "config.yaml", "-o", folder / "out"]


def peer(folder: Path, compress: bool, bare: bool) -> list[object]:
    if bare or not shutil.which("ros2"):
        return [sys.executable, HERE / "bare_recorder.py", folder / "out", *["--zstd"] * compress]
    return [
        "ros2",
        "bag",
        "record",
        "--all",
        "-o",
        folder / "out",
        *["--storage-preset-profile", "zstd_fast"] * compress,
    ]


def cost(arguments: argparse.Namespace) -> None:
    print("| Recorder | CPU, % of a core | Written, MB/s | Memory, MB |\n|---|---|---|---|")
    commands = {
        "peer": lambda folder: peer(folder, False, arguments.bare),
        "`codec: none`": lambda folder: ours(folder, "spool: {codec: none}"),
        "peer with zstd": lambda folder: peer(folder, True, arguments.bare),
        "`codec: fast`": lambda folder: ours(folder, "spool: {codec: fast}"),
    }
    for name, command in commands.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            running(*command(Path(folder)), **QUIET) as recorder,
            load(arguments.seconds + 3),
        ):
            time.sleep(2)
            meters = processes.cpu_seconds, processes.bytes_written
            before = [meter(recorder.pid) for meter in meters]
            time.sleep(arguments.seconds)
            cpu, written = (
                (meter(recorder.pid) - start) / arguments.seconds for meter, start in zip(meters, before, strict=True)
            )
            memory = processes.megabytes_in_memory(recorder.pid)
            print(
                f"| {name} | {100 * cpu:.0f} | {written / 1e6:.1f} | {memory:.0f} |",
                flush=True,
            )


def sequences(bag: Path) -> dict[str, list[int]]:
    found = defaultdict(list)
    with Reader(bag) as reader:
        for connection, _, data in reader.messages():
            found[connection.topic].append(struct.unpack_from("<I", data, 8)[0])
    return found


def loss(arguments: argparse.Namespace) -> None:
    """60 s, with a 25 + 10 s event. The output is read with rosbags, by the sequence number in each message."""
    print("| Publishers | Sent | Lost | Clouds in the clip | Topics with a hole | Peak MB |\n|---|---|---|---|---|---|")
    profile = {"FASTRTPS_DEFAULT_PROFILES_FILE": str(PROFILE)}
    cases = [("reliable", [], {}), ("reliable, with the profile", [], profile)]  # the profile stays set, so it is last
    if not arguments.only_reliable:
        cases.append(("best-effort, with the profile", ["--best-effort"], profile))
    for name, flags, variables in cases:
        os.environ.update(variables)
        with tempfile.TemporaryDirectory() as scratch:
            folder, memory = Path(scratch), 0.0
            config = "triggers: [{type: regular_interval, period: 35, backward_time: 25, forward_time: 10}]"
            config += "\nstop_timeout: 100"
            with running(*ours(folder, config), **QUIET) as recorder, load(60, *flags) as publisher:
                while publisher.poll() is None:
                    memory = max(memory, processes.megabytes_in_memory(recorder.pid))
                    time.sleep(1)
                sent = json.loads(publisher.stdout.readline())["sent"]
            spooled = json.loads(subprocess.check_output([*SMART_RECORDER, "info", folder / "out/spool", "--json"]))[
                "topics"
            ]
            small, clip = (sequences(min(folder.glob(f"out/2*/{bag}"))) for bag in ("continuous", "clips/*"))
            lost = sum(
                n - (len(set(small[t])) if t.startswith("/imu") else spooled[t]["count"]) for t, n in sent.items()
            )
            holes = sum(clip[topic] != list(range(clip[topic][0], clip[topic][-1] + 1)) for topic in sent)
            print(
                f"| {name} | {sum(sent.values()):,} | {lost} | {len(clip['/points'])} | {holes} | {memory:.0f} |",
                flush=True,
            )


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
    measurements = {"cost": cost, "loss": loss, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--seconds", type=float, default=20, help="for cost")
    parser.add_argument("--bare", action="store_true", help="for cost: the bare loop, even where ros2 is installed")
    parser.add_argument("--only-reliable", action="store_true", help="for loss")
    parser.add_argument("--minutes", type=int, default=20, help="for soak")
    arguments = parser.parse_args()
    measurements[arguments.measurement](arguments)


if __name__ == "__main__":
    main()
