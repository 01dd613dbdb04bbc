"""The link beside plain DDS, between two network namespaces."""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import processes
from namespaces import Wire
from processes import HERE, SMART_RECORDER, running


class Measurement(NamedTuple):
    """Rates are for one second. Of what was sent meanwhile, `delivered` is the share of the worst topic."""

    packets: float
    bytes: float
    cpu: float
    delays: list[float]
    delivered: float
    altered: int


def measure(wire: Wire, *, codec: str | None, lidar: bool, seconds: float, settling: float = 3) -> Measurement:
    """With no `codec`, plain DDS."""
    with tempfile.TemporaryDirectory() as folder:
        sent, arrived, ends = Path(folder, "sent"), Path(folder, "arrived"), [sys.executable, HERE / "link_ends.py"]
        commands = [
            wire.inside(1, *ends, "subscribe", arrived, *["--prefix=/far"] * bool(codec)),
            wire.inside(0, *ends, "publish", sent, *["--lidar"] * lidar),
        ]
        if codec:
            commands.append(wire.inside(0, *SMART_RECORDER, "link", "send", "--topics=/imu,/points", "--codec", codec))
            commands.append(wire.inside(1, *SMART_RECORDER, "link", "receive", "--prefix=/far"))
        with contextlib.ExitStack() as stack:
            pids = [stack.enter_context(running(*command, cwd="/")).pid for command in commands]
            deadline = time.monotonic() + 60
            while not arrived.exists():
                assert time.monotonic() < deadline, "nothing arrives"
                time.sleep(0.1)
            time.sleep(settling)

            def meters() -> np.ndarray:
                return np.array([wire.packets, wire.bytes, sum(map(processes.cpu_seconds, pids))])

            begin, before = time.time_ns(), meters()
            time.sleep(seconds)
            end, rates = time.time_ns(), (meters() - before) / seconds
            time.sleep(1.5)
        sent, arrived = (
            [row for row in json.loads(log.read_text()) if begin <= row[1] < end] for log in (sent, arrived)
        )
    shares = [sum(row[0] == t for row in arrived) / sum(row[0] == t for row in sent) for t in {row[0] for row in sent}]
    altered = len({(row[1], row[3]) for row in arrived} - {(row[1], row[3]) for row in sent})
    return Measurement(*rates, [(row[2] - row[1]) / 1e9 for row in arrived], min(shares), altered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    seconds = parser.parse_args().seconds
    print(
        "| Topics | Way | Loss | Packets/s | kB/s | CPU, % | Median delay, ms | Worst | Delivered |"
        + "\n|"
        + "---|" * 9
    )
    cases = [
        (True, None, 0),
        (True, "best", 0),
        (True, None, 0.01),
        (True, "best", 0.01),
        (False, None, 0),
        (False, "best", 0),
    ]
    for lidar, codec, loss in cases:
        with Wire(loss) as wire:
            m = measure(wire, codec=codec, lidar=lidar, seconds=seconds)
        assert not m.altered
        case = f"| {'lidar and IMU' if lidar else 'IMU'} | {'link' if codec else 'DDS'} | {loss:.0%} "
        delays = f"{1000 * np.median(m.delays):.0f} | {1000 * max(m.delays):.0f}" if m.delays else " | "
        print(
            f"{case}| {m.packets:.0f} | {m.bytes / 1000:.0f} | {100 * m.cpu:.0f} | {delays} | {m.delivered:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
