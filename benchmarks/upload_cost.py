"""The uploader against SeaweedFS on loopback. Needs `weed` on the PATH.

PYTHONPATH=test .venv/bin/python benchmarks/upload_cost.py faults | bytes BAG | idle
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import zstandard

from smart_recorder.cli.main import main
from smart_recorder.core import files
from smart_recorder.runs.uploads import read_uploaded
from smart_recorder.uploader import uploader as uploading

from support import COMMAND, ROOT, independent, run, s3, spec_store, wait_for
from support.bench import Bench, write_config

CLIPS, FAULTS = 50, 200
CLIP_SIZE, QUOTA, MOST_WAITING = 300_000, 5_000_000, 10
PRELOADED = ["obstore", "av", "rosbags.typesys", "smart_recorder.hyperframe.codecs.best"]
PRELOADED += [f"smart_recorder.{name}" for name in ("cli.uploader", "previews.clip", "convert.packing")]
STORE = f"{s3.BUCKET}/runs"


def uploader(root: Path, config: Path) -> None:
    os.dup2(os.open(root.parent / "uploader.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    os.nice = lambda _: 0  # or a busy machine would give it no time between two faults
    uploading._FIRST_RETRY, uploading._LAST_RETRY = 0.02, 0.2  # or the run would be mostly waiting
    main(["uploader", f"--output={root}", f"--config={config}"])


def faults(folder: Path, port: int, relay: s3.Relay) -> None:
    """Each fault comes after a random number of bytes and a random moment, while clips are waiting."""
    logging.disable(logging.WARNING)
    chance, relay.rate = random.Random(0), 2_000_000
    bench = Bench(folder, f"topics: {{large: [/large]}}\noutput: {{max_size: {QUOTA}B}}\nupload: {{to: {STORE}}}")
    forks = multiprocessing.get_context("forkserver")  # so that the kills do not all hit Python's imports
    forks.set_forkserver_preload(["__main__", *PRELOADED])
    originals, counts = folder / "originals", Counter[str]()

    def start() -> multiprocessing.Process:
        process = forks.Process(target=uploader, args=(bench.root, folder / "config.yaml"), daemon=True)
        process.start()
        return process

    def on_robot() -> tuple[set[Path], set[Path]]:
        clips = set(independent.clips(bench.root))
        return clips, clips & {run / note.path for run in independent.runs(bench.root) for note in read_uploaded(run)}

    def waiting() -> int:
        return len(set.difference(*on_robot()))

    def record_clip() -> None:
        bench.event(0, 0.45)
        for tick in range(30):
            bench.padding = chance.randbytes(CLIP_SIZE // 5) if tick < 5 else b""
            bench.advance(0.1, restore=False)
        before, uploaded = on_robot()
        bench.restore()
        after = on_robot()[0]
        for clip in after - before:
            shutil.copytree(clip, originals / clip.name)
        noted = {run / note.path for run in independent.runs(bench.root) for note in read_uploaded(run)}
        counts["clips"] += len(after - before)
        counts["deleted by retention"] += len(before - after)
        counts["only copies deleted"] += len(before - after - noted)
        counts["of those, while an uploaded clip remained"] += len(before - after - noted) * bool(uploaded & after)

    process, started = start(), time.monotonic()
    for fault in range(FAULTS):
        while counts["clips"] < CLIPS and (counts["clips"] * FAULTS <= fault * CLIPS or not waiting()):
            wait_for(lambda: waiting() < MOST_WAITING, "room in the quota", timeout=200)
            record_clip()
        print(fault, dict(counts), end="\r", file=sys.stderr)
        goal = relay.sent + chance.choice((chance.randrange(8000), chance.randrange(CLIP_SIZE // 2)))
        wait_for(lambda goal=goal: relay.sent > goal or not waiting(), "traffic", timeout=100)
        time.sleep(chance.uniform(0, 0.03))
        counts["faults while clips waited"] += bool(waiting())
        if fault % 2 == chance.randrange(2):
            counts["cuts"] += 1
            relay.cut()
        else:
            counts["kills"] += 1
            assert process.is_alive()
            process.kill()
            process.join()
            process = start()
    wait_for(lambda: not waiting(), "the last clips", timeout=200)
    process.kill()
    store = s3.copy_to(folder / "store", s3.direct(port, STORE))
    spec_store.check_clips(store, list(originals.iterdir()), folder / "check")
    counts.update(f"{record['type']} records" for record in spec_store.records(store))
    print(json.dumps(counts, indent=1), f"\nEach clip arrived once and whole, from {spec_store.robots(store)}.")
    print(f"{relay.sent} bytes sent for {files.size_of(originals)} in {time.monotonic() - started:.0f} s")


def sent_bytes(folder: Path, port: int, relay: s3.Relay, bag: Path) -> None:
    """One clip holds the whole bag. All that crosses the relay counts: previews, logs and HTTP headers too."""
    trigger = "{type: regular_interval, period: 1, backward_time: 30, forward_time: 30}"
    config = write_config(folder, f"triggers: [{trigger}]\nupload: {{to: {STORE}}}")
    for words in (("post_process", bag, "-o", folder / "run", "--layout", "clips"), ("upload", folder / "run")):
        result = run(*words, "--config", config)
        assert result.returncode == 0, result.stderr
    (clip,) = independent.clips(folder / "run")
    assert Counter(independent.read_bag(clip)) == Counter(independent.read_bag(bag))
    store = s3.copy_to(folder / "store", s3.direct(port, STORE))
    spec_store.check_clips(store, [clip], folder / "check")
    (mcap,) = bag.glob("*.mcap")
    print(f"sent {relay.sent}, received {relay.received}, of which listing {files.size_of(store / 'v1/clips')}")
    compared = {"the bag": files.size_of(bag), "our clip, MCAP with zstd chunks": files.size_of(clip)}
    compared |= {
        f"zstd {level} of the bag's file": len(zstandard.compress(mcap.read_bytes(), level)) for level in (1, 3)
    }
    for name, size in compared.items():
        print(f"{name}: {size} bytes; sent is {relay.sent / size:.1%} of it")


def idle(folder: Path, runs: int = 5000, seconds: int = 60) -> None:
    """Old runs whose clips retention has taken, to a folder store."""
    old = ROOT / "test/restorer/golden/0.1.0_power_cut/20231114T221320Z"
    for number in range(runs):
        (copy := folder / "out" / f"{old.name}-{number}" / "clips").mkdir(parents=True)
        (copy.parent / "events.jsonl").touch()
    config = write_config(folder, f"upload: {{to: {folder / 'store'}}}")
    with subprocess.Popen([*COMMAND, "uploader", f"--output={folder / 'out'}", f"--config={config}"]) as process:

        def cpu() -> float:
            times = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
            return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")

        try:
            wait_for(lambda: spec_store.robots(folder / "store"), "the first heartbeat", timeout=200)
            start_up = cpu()
            time.sleep(seconds)
            memory = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            print(
                f"start-up {start_up:.1f} s of CPU, then {(cpu() - start_up) / seconds:.2%} of a core, {memory} bytes"
            )
        finally:
            process.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("faults", "bytes", "idle"))
    parser.add_argument("bag", type=Path, nargs="?")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.what == "idle":
            idle(Path(name))
        else:
            with s3.seaweedfs(Path(name, "server")) as server_port, s3.Relay(server_port) as link:
                os.environ.update(s3.environment(link.port))
                if arguments.what == "faults":
                    faults(Path(name), server_port, link)
                else:
                    sent_bytes(Path(name), server_port, link, arguments.bag.absolute())
