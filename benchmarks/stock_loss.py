"""What is lost on a stock kernel, with Fast DDS's default settings, best-effort publishers and no config."""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import live_cost
import stock_kernel

LOADS = "reference", "jpeg", "heavy", "chatty"
RECORDERS = {"ours": (live_cost.ours, live_cost.spooled), "rosbag2": (live_cost.rosbag2, live_cost.bagged)}


class Result(NamedTuple):
    """CPU is in percent of a core."""

    large_sent: int
    large_lost: int
    small_lost: int
    cpu: float
    publisher_cpu: float


def run_once(load: str, recorder: str, seconds: int) -> Result:
    command, count = RECORDERS[recorder]
    case = live_cost.Case(["--load", load, "--best-effort"])
    with tempfile.TemporaryDirectory() as scratch:
        sent, usages = live_cost.record_load(command(Path(scratch)), case, seconds)
        kept = count(Path(scratch))
    large = {topic for topic in sent if not topic.startswith("/imu")}
    lost = {topic: number - kept.get(topic, 0) for topic, number in sent.items()}
    cpu, publisher_cpu = (sum(usage.cpu for usage in family) for family in usages)
    return Result(
        large_sent=sum(sent[topic] for topic in large),
        large_lost=sum(lost[topic] for topic in large),
        small_lost=sum(lost[topic] for topic in sent.keys() - large),
        cpu=cpu,
        publisher_cpu=publisher_cpu,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load", action="append", choices=LOADS, help="default: reference and jpeg")
    parser.add_argument("--recorder", action="append", choices=RECORDERS, help="only this one")
    parser.add_argument("--seconds", type=int, default=12)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    print("| Load | Recorder | Large sent | Large lost | In each run | Small lost | CPU, % | Publisher's CPU, % |")
    print("|---" * 8 + "|")
    live_cost.use_profile(False)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(stock_kernel.environment(Path(scratch)))
        for load in arguments.load or LOADS[:2]:
            # They take turns, since one subscriber changes what the publisher does for the other.
            for recorder in arguments.recorder or RECORDERS:
                runs = [run_once(load, recorder, arguments.seconds) for _ in range(arguments.runs)]
                middle = Result(*map(median, zip(*runs, strict=True)))
                each = ", ".join(str(run.large_lost) for run in runs)
                print(
                    f"| {load} | {recorder} | {middle.large_sent} | {middle.large_lost} | {each} | {middle.small_lost} "
                    f"| {middle.cpu:.0f} | {middle.publisher_cpu:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
