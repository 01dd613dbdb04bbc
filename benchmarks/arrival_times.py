"""How far recorded times lie from the times of publishing, on whichever middleware the environment selects."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from live_cost import QUIET, load, ours, wait_until_quiet
from processes import running
from rclpy.utilities import get_rmw_implementation_identifier

from smart_recorder import Reader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        with running(*ours(Path(scratch)), **QUIET) as recorder:
            wait_until_quiet([recorder.pid])
            with load(seconds, "--load", "chatty", "--small-topics", 3) as publisher:
                publisher.wait()
        (bag,) = Path(scratch).glob("out/2*/continuous")
        messages = list(Reader(bag).messages("/imu_*"))
    median, worst = np.percentile([(m.time - m.publish_time) / 1e6 for m in messages], (50, 99))
    swapped = sum(earlier.publish_time > later.publish_time for earlier, later in itertools.pairwise(messages))
    print("| Middleware | Messages | Median delay, ms | 99th percentile | Out of order |\n|---|---|---|---|---|")
    print(f"| {get_rmw_implementation_identifier()} | {len(messages):,} | {median:.2f} | {worst:.2f} | {swapped} |")


if __name__ == "__main__":
    main()
