"""CPU time of Reader.table, beside a plain loop over rosbags that builds the same table. Both open and read the bag."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

import smart_recorder

STORE = get_typestore(Stores.ROS2_JAZZY)
# The share of --messages, and the length of each sequence.
TYPES = {
    "sensor_msgs/msg/Imu": (1, 0),
    "nav_msgs/msg/Odometry": (1, 0),
    "std_msgs/msg/Float64": (1, 0),
    "std_msgs/msg/String": (1, 0),
    "sensor_msgs/msg/JointState": (0.5, 7),
    "tf2_msgs/msg/TFMessage": (0.25, 4),
    "diagnostic_msgs/msg/DiagnosticArray": (0.1, 4),
    "sensor_msgs/msg/LaserScan": (0.1, 720),
    "nav_msgs/msg/Path": (0.002, 500),
    "sensor_msgs/msg/CompressedImage": (0.01, 200_000),
}


def generate(field: Any, length: int, random: np.random.Generator) -> Any:
    kind, detail = field
    if kind.name == "NAME":
        return new(detail, length, random)
    if kind.name == "BASE":
        if detail[0] == "string":
            return "base_link_of_the_robot"[: random.integers(3, 22)]
        return random.random() if detail[0].startswith("float") else int(random.integers(100))
    (item_kind, item), count = detail[0], detail[1] if kind.name == "ARRAY" else length
    if item_kind.name == "BASE" and item[0] != "string":
        return (random.random(count) * 100).astype(item[0])
    return [generate(detail[0], length, random) for _ in range(count)]


def new(type_name: str, length: int, random: np.random.Generator) -> Any:
    return STORE.types[type_name](*(generate(field, length, random) for _, field in STORE.fielddefs[type_name][1]))


def write_bag(path: Path, type_name: str, count: int, length: int, storage: str) -> None:
    random = np.random.default_rng(0)
    payloads = [bytes(STORE.serialize_cdr(new(type_name, length, random), type_name)) for _ in range(min(count, 50))]
    with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        connection = writer.add_connection("/topic", type_name, typestore=STORE)
        for index in range(count):
            writer.write(connection, 10**18 + index * 10**7, payloads[index % len(payloads)])


def converter(arrow: Any) -> Callable[[Any], Any] | None:
    """What pyarrow needs done to a decoded value, if anything."""
    if arrow == pa.binary():
        return np.ndarray.tobytes
    if pa.types.is_struct(arrow):
        fields = [(field.name, converter(field.type)) for field in arrow]
        return lambda value: {name: f(getattr(value, name)) if f else getattr(value, name) for name, f in fields}
    if pa.types.is_list(arrow) and (convert := converter(arrow.value_type)):
        return lambda items: [convert(item) for item in items]
    return None


def plain_loop(path: Path, schema: Any) -> Any:
    """It is given the columns' names and types for free."""
    fields = [field for field in schema if not field.name.startswith("@")]
    get, times, rows = attrgetter(*(field.name for field in fields)), [], []
    with AnyReader([path]) as reader:
        for connection, received, data in reader.messages():
            times.append(received)
            rows.append(get(reader.deserialize(data, connection.msgtype)))
    arrays = [pa.array(times, pa.int64())] * 2
    for field, column in zip(fields, zip(*rows, strict=True) if len(fields) > 1 else [rows], strict=True):
        convert = converter(field.type)
        arrays.append(pa.array(list(map(convert, column)) if convert else column, field.type))
    return pa.Table.from_arrays(arrays, schema=schema)


def measure(path: Path, repeats: int) -> Iterator[tuple[float, float]]:
    for _ in range(repeats):
        started = time.process_time()
        ours = smart_recorder.Reader(path).table("/topic")
        between = time.process_time()
        theirs = plain_loop(path, ours.schema)
        yield time.process_time() - between, between - started
        assert ours.equals(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--storage", nargs="+", choices=["mcap", "sqlite3"], default=["mcap", "sqlite3"])
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES), metavar="TYPE")
    arguments = parser.parse_args()
    print("| Type | Storage | Messages | rosbags loop, µs | `Reader.table`, µs | Times faster |\n|" + "---|" * 6)
    for type_name in arguments.types:
        share, length = TYPES[type_name]
        count = max(1, round(arguments.messages * share))
        for storage in arguments.storage:
            with tempfile.TemporaryDirectory() as folder:
                write_bag(Path(folder, "bag"), type_name, count, length, storage)
                theirs, ours = np.min(list(measure(Path(folder, "bag"), arguments.repeats)), axis=0) / count * 1e6
            name = type_name.rpartition("/")[2]
            print(f"| `{name}` | {storage} | {count:,} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
