"""Ratio of `best` on real lidar that was moved as robots move it. Every result is decoded and compared."""

import argparse
import time
from collections.abc import Callable

import numpy as np
from measuring import print_table
from recordings import DATA

from smart_recorder import Message, Reader, decode
from smart_recorder.hyperframe.packing import WindowCoder
from smart_recorder.hyperframe.subframe import decode_subframe

Move = Callable[[np.ndarray], np.ndarray]  # of 3 rows of float32
FIVE = "hesai_xt32_aedt", "ouster_os1_64_native", "cloudini_xyzi", "velodyne_vls128", "velodyne_vlp32c"


def mount(seed: int, tilt: float, roll: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Any heading, a pitch and a roll of up to `tilt` radians, and up to 2 m along each axis."""
    random = np.random.default_rng(seed)
    rotation = np.eye(3)
    for axis, angle in enumerate(random.uniform(-1, 1, 3) * (tilt, tilt, np.pi) + (roll, 0, 0)):
        turn = [[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, np.sin(angle), np.cos(angle)]]
        rotation = np.roll(turn, axis, axis=(0, 1)) @ rotation
    return rotation, random.uniform(-2, 2, (3, 1))


def rigid(pose: tuple[np.ndarray, np.ndarray], dtype: str) -> Move:
    rotation, shift = (part.astype(dtype) for part in pose)
    return lambda p: rotation[:, :1] * p[0] + rotation[:, 1:2] * p[1] + rotation[:, 2:] * p[2] + shift


def compensated(points: np.ndarray) -> np.ndarray:
    """For 10 m/s and 0.2 rad/s, over a sweep of 0.1 s in the order of the points."""
    seconds = np.linspace(0, 0.1, points.shape[1], dtype="f4")
    cosine, sine = np.cos(0.2 * seconds), np.sin(0.2 * seconds)
    x, y, z = points
    return np.array((x * cosine - y * sine + 10 * seconds, x * sine + y * cosine, z))


def joined(seed: int) -> Move:
    """Each third of the cloud has a mount of its own, as if three lidars had been joined."""
    moves = [rigid(mount(seed + part, 0.5), "f4") for part in range(3)]
    return lambda p: np.hstack([move(part) for move, part in zip(moves, np.array_split(p, 3, axis=1), strict=True)])


def moves(seed: int) -> dict[str, Move]:
    return {
        "as sent": lambda points: points,
        "level": rigid(mount(seed, 0.05), "f4"),
        "tilted": rigid(mount(seed + 1, 1.5), "f4"),
        "upside down": rigid(mount(seed + 2, 0.2, np.pi), "f4"),
        "float64": rigid(mount(seed + 3, 0.5), "f8"),
        "compensated": compensated,
        "joined": joined(seed + 4),
    }


def moved(message: Message, move: Move) -> Message:
    cloud, data = decode(message), bytearray(message.data)
    start = data.index(cloud.data.tobytes())
    offsets = {field.name: start + field.offset for field in cloud.fields}
    axes = [np.ndarray(cloud.width * cloud.height, "<f4", data, offsets[name], cloud.point_step) for name in "xyz"]
    for axis, values in zip(axes, move(np.array(axes)), strict=True):
        axis[:] = values
    return Message(message.channel, message.time, bytes(data), message.publish_time)


def measure(messages: list[Message]) -> tuple[float, float]:
    """The ratio, and the CPU seconds that the first message took, with the fit."""
    coder, start = WindowCoder(), time.process_time()
    subframes = coder.encode(messages[:1], "best")
    seconds = time.process_time() - start
    subframes += [coder.encode([message], "best")[0] for message in messages[1:]]
    for subframe, message in zip(subframes, messages, strict=True):
        assert decode_subframe(subframe.header, b"".join(subframe.body), message.channel)[0].data == message.data
    return sum(len(message.data) for message in messages) / sum(subframe.size for subframe in subframes), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the mounts")
    parser.add_argument("--moves", nargs="+", default=list(moves(0)), choices=list(moves(0)))
    parser.add_argument("--sets", nargs="+", default=sorted(folder.name for folder in (DATA / "lidar").iterdir()))
    arguments = parser.parse_args()
    rows = {}
    for name in arguments.sets:
        messages = list(Reader(DATA / "lidar" / name).messages())
        chosen = {label: moves(arguments.seed)[label] for label in arguments.moves}
        found = {label: measure([moved(message, move) for message in messages]) for label, move in chosen.items()}
        rows[name] = {label: ratio for label, (ratio, _) in found.items()}
        rows[name]["longest fit, s"] = max(seconds for _, seconds in found.values())
    columns = [*arguments.moves, "longest fit, s"]
    for label, names in ("Geometric mean", arguments.sets), ("That of the five", FIVE):
        if set(names) <= set(rows):
            rows[label] = {c: float(np.exp(np.mean([np.log(rows[name][c]) for name in names]))) for c in columns}
    print_table(rows, columns, 2)


if __name__ == "__main__":
    main()
