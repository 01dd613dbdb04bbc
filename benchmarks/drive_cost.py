"""What a whole drive costs in each format, with exact images and with video."""

import argparse
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from recordings import DATA

from smart_recorder import Reader, post_process
from smart_recorder.core import files
from smart_recorder.core.topics import VIDEO_SUFFIX
from smart_recorder.messages.camera_pixels import camera_pixels
from smart_recorder.messages.definitions import MessageType
from smart_recorder.sources import open_source

TRIGGER = "triggers: [{type: regular_interval, period: 1, backward_time: 100, forward_time: 100}]"


def by_topic(path: Path) -> dict[str, list]:
    topics: dict[str, list] = {}
    for message in Reader(path).messages():
        topics.setdefault(message.channel.topic, []).append(message)
    return topics


def psnr_of_each(images: list, video: list) -> list[float]:
    """In RGB, against the original pixels. FFmpeg decodes the frames without our decoder."""
    decoder, found = av.CodecContext.create("h264", "r"), []
    for image, frame in zip(images, video, strict=True):
        original = camera_pixels(image.channel.topic, MessageType(image.channel).decode(image.data))
        (picture,) = decoder.decode(av.Packet(MessageType(frame.channel).decode(frame.data).data.tobytes()))
        pixels = picture.to_ndarray(format="rgb24")[: original.shape[0], : original.shape[1]]
        found.append(10 * np.log10(255**2 / np.mean((pixels.astype(np.float32) - original) ** 2)))
    return found


def measure(drive: Path, original: dict[str, list], output: str, folder: Path) -> list[str]:
    (config := folder / "config.yaml").write_text(f"{TRIGGER}\noutput: {output}\n")
    began = time.process_time()
    post_process(drive, folder / "cut", config=config, layout="clips")
    seconds = time.process_time() - began
    (clip,) = folder.glob("cut/clips/*")
    kept, stored, psnr = by_topic(clip), open_source(clip).stored_bytes, []
    parts = {"PointCloud2": [0, 0], "Image": [0, 0]}
    for topic, messages in original.items():
        if topic + VIDEO_SUFFIX in kept:
            psnr += psnr_of_each(messages, kept[topic + VIDEO_SUFFIX])
        elif [message.data for message in kept[topic]] != [message.data for message in messages]:
            raise SystemExit(f"{topic} is not exact")
        for kind in (kind for kind in parts if messages[0].channel.type.endswith(kind)):
            parts[kind][0] += sum(len(message.data) for message in messages)
            parts[kind][1] += stored[topic] + stored[topic + VIDEO_SUFFIX]
    raw, size = sum(len(m.data) for messages in original.values() for m in messages), files.size_of(clip)
    return [
        f"{size / 1e6:.1f} MB",
        f"{raw / size:.1f}",
        *(f"{before / after:.1f}" if after else "" for before, after in parts.values()),
        f"{np.mean(psnr):.1f} ({min(psnr):.1f}) dB" if psnr else "exact",
        f"{seconds:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", nargs="?", type=Path, default=DATA / "drives/kitti_following", help="under 100 s")
    parser.add_argument("--quality", type=int, nargs="+", default=[23])
    arguments = parser.parse_args()
    original = by_topic(arguments.drive)
    sizes = [len(message.data) for messages in original.values() for message in messages]
    print(f"{len(sizes)} messages, {sum(sizes) / 1e6:.1f} MB\n")
    print("| `output.format` | `output.video` | Clip | Ratio | Lidar alone | Camera alone | Picture | CPU, s |")
    print("|---" * 8 + "|")
    for quality in (None, *arguments.quality):
        for kind in ("rosbag2", "hyperframe"):
            video = f"{{topics: '*', quality: {quality}}}" if quality else "null"
            with tempfile.TemporaryDirectory() as folder:
                row = measure(arguments.drive, original, f"{{format: {kind}, video: {video}}}", Path(folder))
            print(f"| `{kind}` | {f'quality {quality}' if quality else 'none'} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
