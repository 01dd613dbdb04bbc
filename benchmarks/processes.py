"""Starts, measures and stops the processes of a benchmark, all on this host."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.setdefault("ROS_DOMAIN_ID", "91")

HERE = Path(__file__).parent
SMART_RECORDER = [sys.executable, "-m", "smart_recorder"]


@contextlib.contextmanager
def running(*command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    def accept_interrupts() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores them

    process = subprocess.Popen(list(map(str, command)), text=True, preexec_fn=accept_interrupts, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(120)
        finally:
            process.kill()


def family(pid: int) -> list[int]:
    children = (
        int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
    )
    return [pid, *(member for child in children for member in family(child))]


def _summed(pid: int, file: str, key: str) -> int:
    lines = (line for member in family(pid) for line in Path(f"/proc/{member}/{file}").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(key))


def cpu_seconds(pid: int) -> float:
    fields = (Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split() for member in family(pid))
    return sum(int(row[11]) + int(row[12]) for row in fields) / os.sysconf("SC_CLK_TCK")


def megabytes_in_memory(pid: int) -> float:
    return _summed(pid, "smaps_rollup", "Pss:") * 1024 / 1e6


def bytes_written(pid: int) -> int:
    return _summed(pid, "io", "wchar:")


def write_calls(pid: int) -> int:
    return _summed(pid, "io", "syscw:")
