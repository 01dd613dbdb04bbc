"""CPU of `backtest` on an hour of odometry, beside reading and decoding that topic with mcap and rosbags."""

import argparse
import heapq
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from make_drive import STORE, Stream, imu, new, odometry, ticks, vector
from mcap.reader import make_reader
from mcap.writer import Writer
from processes import SMART_RECORDER
from recordings import DATA

CONFIGS = {
    "`hard_brake`": "triggers: [{type: hard_brake}]",
    "`hard_brake` and a `condition`": """triggers:
  - {type: hard_brake}
  - {type: condition, name: fast, topic: /odom, when: msg.twist.twist.linear.x > 25, hold: 1}
""",
}


def commands(log: np.ndarray, start: float, end: float) -> Stream:
    for moment, seconds in ticks(start, end, 20):
        speed = np.interp(seconds, log[:, 0], log[:, 1])
        yield moment, "/cmd_vel", new("geometry_msgs/Twist", vector(x=speed), vector())


def write(path: Path, streams: Iterable[Stream]) -> int:
    """With the mcap library's defaults, which are chunks of 1 MiB in zstd. Returns the number of messages."""
    channels: dict[str, int] = {}
    count = 0
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        for moment, topic, message in heapq.merge(*streams, key=lambda item: item[0]):
            name = message.__msgtype__
            if topic not in channels:
                schema = writer.register_schema(name, "ros2msg", STORE.generate_msgdef(name, ros_version=2)[0].encode())
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], moment, bytes(STORE.serialize_cdr(message, name)), moment)
            count += 1
        writer.finish()
    return count


def baseline(path: Path) -> float:
    started = time.process_time()
    with path.open("rb") as file:
        for schema, _, message in make_reader(file).iter_messages(topics=["/odom"]):
            STORE.deserialize_cdr(message.data, schema.name)
    return time.process_time() - started


def backtest(path: Path, config: Path) -> tuple[float, int]:
    """CPU seconds of the whole process, and the firings."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [*SMART_RECORDER, "backtest", path, "--config", config, "--json"]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, json.loads(output)["firings"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--alone", action="store_true", help="write no topic but the odometry")
    parser.add_argument("--repeats", type=int, default=3, help="the least time of so many runs counts")
    parser.add_argument("--vehicle", type=Path, default=DATA / "vehicle/indy_putnam_road_course.csv")
    arguments = parser.parse_args()
    log = np.loadtxt(arguments.vehicle, delimiter=",", skiprows=1)
    log = np.resize(log, (round(arguments.seconds * 25), log.shape[1]))  # it repeats to fill the time
    log[:, 0] = np.arange(len(log)) / 25
    log = np.asfortranarray(log)  # or np.interp copies a column for each message
    print("| Topics | Messages | Triggers | Firings | Baseline | `backtest` | Ratio |" + "\n|" + "---|" * 7)
    with tempfile.TemporaryDirectory() as folder:
        path, config = Path(folder, "drive.mcap"), Path(folder, "config.yaml")
        topics, streams = (
            ("odometry alone", [odometry]) if arguments.alone else ("all three", [odometry, imu, commands])
        )
        count = write(path, [stream(log, 0, arguments.seconds) for stream in streams])
        for triggers, text in CONFIGS.items():
            config.write_text(text)
            runs = [(baseline(path), *backtest(path, config)) for _ in range(arguments.repeats)]
            theirs, ours, firings = map(min, zip(*runs, strict=True))
            times = f"{theirs:.2f} s | {ours:.2f} s | {ours / theirs:.2f}"
            print(f"| {topics} | {count:,} | {triggers} | {firings} | {times} |", flush=True)


if __name__ == "__main__":
    main()
