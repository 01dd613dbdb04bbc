"""Raw UDP capture on loopback: that nothing is lost, and what it costs beside writing each packet as it comes."""

import argparse
import contextlib
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import processes
from processes import HERE, SMART_RECORDER, running
from recordings import DATA

from smart_recorder import Reader
from smart_recorder.udp.packets import packets_in

RATE, SIZE, PORT = 20_000, 1200, 23681
SETTLING_TIME = 4  # until all the nodes have started and found each other


def payloads() -> list[bytes]:
    """Real Velodyne packets. Each pass over them adds its own noise to the ranges, so that none repeats."""
    scans = [message.data for message in Reader(DATA / "bags/nebula_velodyne_packets").messages()]
    real = b"".join(
        scan[n : n + SIZE] for scan in scans for n in range(scan.index(b"\xff\xee"), len(scan) - 1205, 1216)
    )
    blocks, passes = np.frombuffer(real, np.uint8).reshape(-1, 100), []
    noise = np.random.default_rng(0)
    for _ in range(60):
        noisy = blocks.copy()
        noisy[:, 4::3] += noise.integers(0, 3, noisy[:, 4::3].shape, np.uint8) * (noisy[:, 5::3] > 0)
        passes += (packet.tobytes() for packet in noisy.reshape(-1, SIZE))
    assert len(set(passes)) == len(passes) > RATE
    return passes


def send(packets: list[bytes], seconds: float) -> int:
    count, start = round(seconds * RATE), time.monotonic()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for number in range(count):
            if number % 4 == 0 and (wait := start + number / RATE - time.monotonic()) > 0:
                time.sleep(wait)
            sender.sendto(packets[number % len(packets)], ("127.0.0.1", PORT))
    return count


def write_each(path: str) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as source, Path(path).open("wb", buffering=0) as file:
        source.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 20)
        source.bind(("127.0.0.1", PORT))
        print("listening", file=sys.stderr, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            while data := source.recv(65536):
                file.write(struct.pack("<qH", time.time_ns(), len(data)) + data)


@contextlib.contextmanager
def recorder(folder: Path, codec: str, verb: str = "record") -> Iterator[subprocess.Popen[str]]:
    (folder / "config.yaml").write_text(f"udp: [{{port: {PORT}, address: 127.0.0.1}}]\nspool: {{codec: {codec}}}")
    with running(
        *SMART_RECORDER, verb, "--config", folder / "config.yaml", "-o", folder / "out", stderr=subprocess.PIPE
    ) as process:
        for line in process.stderr:
            if "receive buffer" in line:
                print(line.rpartition("]: ")[2], end="", file=sys.stderr)
                break
        while not any(folder.glob("out/spool/*.hyf")):
            assert process.poll() is None, "the recorder has ended"
            time.sleep(0.1)
        time.sleep(SETTLING_TIME)
        yield process


def usage(pid: int) -> np.ndarray:
    return np.array([processes.cpu_seconds(pid), processes.write_calls(pid), processes.bytes_written(pid)])


def cost(packets: list[bytes], seconds: float) -> None:
    print("| Way | CPU, % of a core | Against the first | Write calls/s | Written, MB/s |\n|---|---|---|---|---|")
    baseline = 0.0
    for name in ("each packet as it comes", "none", "fast"):
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            if name in ("none", "fast"):
                process, name = stack.enter_context(recorder(Path(scratch), name)), f"`codec: {name}`"
            else:
                process = stack.enter_context(
                    running(sys.executable, __file__, "write_each", f"{scratch}/a", stderr=subprocess.PIPE)
                )
                process.stderr.readline()
            before = usage(process.pid)
            send(packets, seconds)
            cpu, calls, written = (usage(process.pid) - before) / seconds
        baseline = baseline or cpu
        print(f"| {name} | {100 * cpu:.1f} | {cpu / baseline:.2f} | {calls:.0f} | {written / 1e6:.1f} |", flush=True)


def loss(packets: list[bytes], seconds: float) -> None:
    small = sys.executable, HERE / "publish_load.py", "--seconds", seconds, "--load", "chatty", "--small-topics", 30
    with tempfile.TemporaryDirectory() as scratch:
        with (
            recorder(Path(scratch), "fast", "recorder"),  # with no restorer to prune the spool
            running(*small, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as publisher,
        ):
            publisher.stderr.readline()
            count = send(packets, seconds)
            publisher.wait()
        spool = Reader(Path(scratch, "out/spool"))
        intact = sum(p.data == packets[n % len(packets)] for n, p in enumerate(packets_in(spool.messages("/udp/*"))))
        messages = sum(1 for _ in spool.messages("/imu_*"))
        print(
            f"{intact:,} of {count:,} packets intact and in order; {messages:,} of {3000 * seconds:,.0f} small messages"
        )


def main() -> None:
    if sys.argv[1:2] == ["write_each"]:
        write_each(sys.argv[2])
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=("cost", "loss"))
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    (cost if arguments.measurement == "cost" else loss)(payloads(), arguments.seconds)


if __name__ == "__main__":
    main()
