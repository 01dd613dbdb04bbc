"""CPU and memory of post_process, beside the least that such a job can cost: one read, and zstd on what is kept."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import zstandard
from mcap.reader import make_reader

HERE = Path(__file__).parent


def post_process(drive: Path, output: Path) -> tuple[float, float]:
    """CPU seconds, and peak megabytes."""
    command = [sys.executable, "-m", "smart_recorder", "post_process", drive, "-o", output]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def floor(drive: Path, output: Path) -> tuple[float, float, int]:
    """CPU seconds of the read and of the compression, and the number of messages."""
    events = [json.loads(line) for line in (output / "events.jsonl").read_text().splitlines()]
    compressor = zstandard.ZstdCompressor(level=1)
    compressing, count, started = 0.0, 0, time.process_time()
    with next(drive.glob("*.mcap")).open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages():
            count += 1
            is_large = channel.topic in ("/points", "/camera/image_raw")
            if not is_large or any(event["begin"] <= message.log_time <= event["end"] for event in events):
                before = time.process_time()
                compressor.compress(message.data)
                compressing += time.process_time() - before
    return time.process_time() - started - compressing, compressing, count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where to put the drives, which take up to 25 GB")
    parser.add_argument("--seconds", type=float, nargs="+", default=[240, 2400])
    arguments = parser.parse_args()
    print("| Drive | Size | Messages | Read + zstd | `post_process` | Ratio | Peak memory |" + "\n|" + "---|" * 7)
    for seconds in arguments.seconds:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            drive, output = Path(folder, "drive"), Path(folder, "output")
            span = ["--start", "230", "--duration", str(seconds)]
            subprocess.run([sys.executable, HERE / "make_drive.py", drive, *span], check=True)
            cpu, memory = post_process(drive, output)
            reading, compressing, count = floor(drive, output)
            size = next(drive.glob("*.mcap")).stat().st_size / 1e9
            print(
                f"| {seconds / 60:g} min | {size:.1f} GB | {count:,} | {reading:.1f} + {compressing:.1f} s "
                f"| {cpu:.1f} s | {cpu / (reading + compressing):.2f} | {memory:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
