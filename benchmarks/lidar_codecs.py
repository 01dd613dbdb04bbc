"""Ratio and speed of our codecs on real lidar, beside zstd and Cloudini. Every exact result is decoded and compared."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pureini
import zstandard
from measuring import REPEATS, cpu_seconds, print_table
from recordings import DATA

from smart_recorder import Message, Reader, decode
from smart_recorder.convert.packing import pack
from smart_recorder.core import files
from smart_recorder.hyperframe.codecs.best.trigonometry import circle
from smart_recorder.hyperframe.packing import WindowCoder
from smart_recorder.hyperframe.subframe import decode_subframe


def cloudini_size(message: Message) -> int:
    """With 32-bit floats rounded to a thousandth."""
    cloud = decode(message)
    fields = [
        pureini.PointField(f.name, f.offset, f.datatype, 0.001 if f.datatype == 7 and f.name != "rgb" else None)
        for f in cloud.fields
    ]
    options = pureini.EncodingOptions.LOSSY, pureini.CompressionOption.ZSTD
    info = pureini.EncodingInfo(fields, cloud.width, cloud.height, cloud.point_step, *options)
    return len(pureini.PointcloudEncoder(info).encode(cloud.data.tobytes()))


def measure(folder: Path) -> dict[str, float]:
    messages = list(Reader(folder).messages())
    raw, row = sum(len(message.data) for message in messages), {}
    for level in (1, 3):
        compressor = zstandard.ZstdCompressor(level=level)
        row[f"zstd-{level}"] = raw / sum(len(compressor.compress(message.data)) for message in messages)
        row[f"zstd-{level} MB/s"] = raw / 1e6 / cpu_seconds(lambda c=compressor: [c.compress(m.data) for m in messages])
    row["Cloudini"] = raw / sum(map(cloudini_size, messages))
    for codec in ("fast", "best"):
        with tempfile.TemporaryDirectory() as scratch:
            pack(folder, Path(scratch, "packed"), codec)
            assert [m.data for m in Reader(Path(scratch, "packed")).messages()] == [m.data for m in messages]
            row[codec] = raw / files.size_of(Path(scratch, "packed"))
        coder = WindowCoder()
        circle.cache_clear()
        row["fit, s"] = cpu_seconds(lambda c=coder, name=codec: c.encode(messages[:1], name), 1)
        coded = [(s.header, b"".join(s.body), s.channel) for s in coder.encode(messages, codec)]
        row[f"{codec} encode MB/s"] = raw / 1e6 / cpu_seconds(lambda c=coder, name=codec: c.encode(messages, name))
        row[f"{codec} decode MB/s"] = raw / 1e6 / cpu_seconds(lambda parts=coded: [decode_subframe(*p) for p in parts])
    frames, decompressor = [compressor.compress(m.data) for m in messages], zstandard.ZstdDecompressor()
    in_turns = [  # side by side, so that other work on the machine slows both alike
        cpu_seconds(lambda: [decode_subframe(*part) for part in coded], 3)
        / cpu_seconds(lambda: [decompressor.decompress(frame) for frame in frames], 3)
        for _ in range(REPEATS)
    ]
    row["best decoding, times zstd's CPU"] = float(np.median(in_turns))
    later = sum(header.body_size for header, _, _ in coded[1:])
    row["best, later frames"] = (raw - len(messages[0].data)) / later if later else np.nan
    return row


def plot(rows: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    series = (
        ("zstd-3", "zstd level 3", "#9aa5b1"),
        ("Cloudini", "Cloudini, rounded to 1 mm", "#e8a33d"),
        ("best", "best, bit for bit", "#1f6fb2"),
    )
    for number, (column, label, colour) in enumerate(series):
        places = np.arange(len(rows)) + 0.28 * (number - 1)
        bars = axes.barh(places, [row[column] for row in rows.values()], 0.28, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks(range(len(rows)), list(rows), fontsize=9)
    axes.set(xlabel="Compression ratio", ylim=(len(rows) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="write the ratios as a picture too")
    arguments = parser.parse_args()
    rows = {folder.name: measure(folder) for folder in sorted((DATA / "lidar").iterdir())}
    columns = next(iter(rows.values()))
    rows["Geometric mean"] = {c: float(np.exp(np.nanmean(np.log([row[c] for row in rows.values()])))) for c in columns}
    print_table(rows, ["zstd-1", "zstd-3", "Cloudini", "fast", "best", "best, later frames"], 2)
    print_table(rows, ["best decoding, times zstd's CPU"], 2)
    speeds = ["zstd-1", "zstd-3", "fast encode", "best encode", "best decode"]
    print_table(rows, [*(f"{name} MB/s" for name in speeds), "fit, s"], 0)
    if arguments.plot:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
