"""What the restorer costs while it is idle in a folder of many old runs: python benchmarks/retention_cost.py"""

import argparse
import tempfile
import time
from pathlib import Path

from smart_recorder.clips.manifest import Manifest, write_manifest
from smart_recorder.config.schema import Config, Output
from smart_recorder.core.options import Size
from smart_recorder.core.units import SECOND
from smart_recorder.restorer.restorer import Restorer
from smart_recorder.spool.folders import OutputFolder, utc_name

STEP_PERIOD = 0.2


def make_runs(root: Path, count: int) -> None:
    """Each has one clip and one continuous file."""
    template = root / "template"
    template.mkdir()
    write_manifest(
        template, Manifest(name="clip", begin=0, end=1, complete=True, priority=0, events=[], topics={}, files=["a"])
    )
    for number in range(count):
        run = root / utc_name((1_700_000_000 + number) * SECOND)
        (run / "clips/clip").mkdir(parents=True)
        (run / "continuous").mkdir()
        for name in ("events.jsonl", "clips/clip/a", "continuous/continuous_0.mcap", "continuous/metadata.yaml"):
            (run / name).write_text("continuous_0.mcap")
        (run / "clips/clip/clip.json").write_bytes((template / "clip.json").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[50, 5000])
    parser.add_argument("--seconds", type=float, default=300, help="long enough to include the surveys of old runs")
    arguments = parser.parse_args()
    config = Config(output=Output(max_size=Size(10**12), min_free=None))
    for count in arguments.runs:
        with tempfile.TemporaryDirectory() as folder:
            output = OutputFolder(Path(folder), config)
            output.prepare()
            make_runs(output.root, count)
            before = time.process_time()
            restorer = Restorer(config, output, print)
            while restorer.step():
                pass
            started, steps = time.process_time(), round(arguments.seconds / STEP_PERIOD)
            for _ in range(steps):
                time.sleep(STEP_PERIOD)
                restorer.step()
            share = (time.process_time() - started) / arguments.seconds
            print(f"{count} runs: start {started - before:.2f} CPU s, then {share:.2%} of a core")


if __name__ == "__main__":
    main()
