"""What the manifest and the previews of a clip take, beside the clip as it is packed with `best`."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drive_cost import TRIGGER
from recordings import DATA

from smart_recorder import load_config, post_process
from smart_recorder.core import files
from smart_recorder.previews.clip import make_previews
from smart_recorder.previews.files import PREVIEW_VIDEO, THUMBNAIL
from smart_recorder.store.layout import MANIFEST


def measure(recording: Path, video: str, folder: Path) -> list[str]:
    trigger = TRIGGER.replace("period: 1", "period: 0.3, cooldown: 100")
    (config := folder / "config.yaml").write_text(f"{trigger}\noutput: {{video: {video}}}\n")
    post_process(recording, folder / "cut", config=config, layout="clips")
    (clip,) = folder.glob("cut/clips/*")
    began = time.process_time()
    sizes = {name: len(data) for name, data in make_previews(clip, load_config(config)).items()}
    seconds = time.process_time() - began
    sizes[MANIFEST] = (clip / MANIFEST).stat().st_size
    subprocess.run(
        [sys.executable, "-m", "smart_recorder", "pack", clip, "-o", folder / "packed"], check=True, capture_output=True
    )
    packed = files.size_of(folder / "packed")
    parts = (
        f"{sizes[name] / 1e3:.1f} kB" if name in sizes else "none" for name in (MANIFEST, THUMBNAIL, PREVIEW_VIDEO)
    )
    return [f"{packed / 1e6:.1f} MB", *parts, f"{sum(sizes.values()) / packed:.2%}", f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, help="each under 100 s")
    recordings = parser.parse_args().recordings or [DATA / "drives/kitti_following", *sorted(DATA.glob("camera/*"))]
    print("| Recording | Cameras | Packed clip | Manifest | Thumbnail | Video | Share | CPU, s |\n" + "|---" * 8 + "|")
    for recording in recordings:
        for name, video in (("exact", "null"), ("video", "{topics: '*'}")):
            with tempfile.TemporaryDirectory() as folder:
                print(f"| `{recording.name}` | {name} | {' | '.join(measure(recording, video, Path(folder)))} |")


if __name__ == "__main__":
    main()
