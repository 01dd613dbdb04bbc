#!/usr/bin/env python3
"""Compose a rosbag2 drive from the real recordings in SMART_RECORDER_DATA.

/odom (25 Hz) and /imu (100 Hz, interpolated) replay a race car's log. /points (10 Hz) and
/camera/image_raw (5 Hz) loop real frames with fresh stamps. /robot_description and /tf_static
are latched and appear once, at the start. Log time is EPOCH plus the vehicle log's own time.

The frames repeat, so take no compression ratio from this bag: use the lidar sets for that.
"""

import argparse
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from recordings import DATA
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

EPOCH = 1_700_000_000 * 10**9
STORE = get_typestore(Stores.ROS2_JAZZY)
NEVER = QosTime(9223372036, 854775807)
LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    NEVER,
    NEVER,
    QosLiveliness.AUTOMATIC,
    NEVER,
    False,
)

Stream = Iterator[tuple[int, str, Any]]


def new(name: str, *fields: Any) -> Any:
    package, kind = name.split("/")
    return STORE.types[f"{package}/msg/{kind}"](*fields)


def header(time: int, frame: str) -> Any:
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(time, 10**9)), frame)


def vector(x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Any:
    return new("geometry_msgs/Vector3", x, y, z)


def upright() -> Any:
    return new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)


def ticks(start: float, end: float, hz: int) -> Iterator[tuple[int, float]]:
    for n in range(round(start * hz), round(end * hz)):
        yield EPOCH + n * 10**9 // hz, n / hz


def odometry(log: np.ndarray, start: float, end: float) -> Stream:
    heading = np.cumsum(log[:, 3]) / 25
    xs, ys = (np.cumsum(log[:, 1] * f(heading)) / 25 for f in (np.cos, np.sin))
    for time, seconds in ticks(start, end, 25):
        speed, rate, yaw, x, y = (np.interp(seconds, log[:, 0], c) for c in (log[:, 1], log[:, 3], heading, xs, ys))
        facing = new("geometry_msgs/Quaternion", 0.0, 0.0, np.sin(yaw / 2), np.cos(yaw / 2))
        pose = new("geometry_msgs/Pose", new("geometry_msgs/Point", x, y, 0.0), facing)
        twist = new("geometry_msgs/Twist", vector(x=speed), vector(z=rate))
        yield (
            time,
            "/odom",
            new(
                "nav_msgs/Odometry",
                header(time, "odom"),
                "base_link",
                new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
                new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
            ),
        )


def imu(log: np.ndarray, start: float, end: float) -> Stream:
    for time, seconds in ticks(start, end, 100):
        rate, accel = (np.interp(seconds, log[:, 0], log[:, c]) for c in (3, 4))
        yield (
            time,
            "/imu",
            new(
                "sensor_msgs/Imu",
                header(time, "base_link"),
                upright(),
                np.zeros(9),
                vector(z=rate),
                np.zeros(9),
                vector(x=accel, z=9.81),
                np.zeros(9),
            ),
        )


def looped(bag: Path, topic: str, frame: str, hz: int, start: float, end: float) -> Stream:
    with Reader(bag) as reader:
        frames = [STORE.deserialize_cdr(bytes(raw), c.msgtype) for c, _, raw in reader.messages() if c.topic == topic]
    for n, (time, _) in enumerate(ticks(start, end, hz)):
        message = frames[n % len(frames)]
        message.header = header(time, frame)
        yield time, topic, message


def latched(start: float) -> Stream:
    time = EPOCH + round(start * 1e9)
    mounts = [
        new(
            "geometry_msgs/TransformStamped",
            header(time, "base_link"),
            child,
            new("geometry_msgs/Transform", vector(z=1.2), upright()),
        )
        for child in ("lidar", "camera")
    ]
    yield time, "/tf_static", new("tf2_msgs/TFMessage", mounts)
    yield time, "/robot_description", new("std_msgs/String", '<robot name="car"><link name="base_link"/></robot>')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="bag directory to create")
    parser.add_argument("--start", type=float, default=290, help="seconds into the vehicle log (default 290)")
    parser.add_argument("--duration", type=float, default=60, help="seconds (default 60)")
    parser.add_argument("--lidar", default="velodyne_vlp32c", help="a set in data/lidar")
    parser.add_argument("--vehicle", type=Path, default=DATA / "vehicle/indy_putnam_road_course.csv")
    parser.add_argument("--no-camera", action="store_true")
    args = parser.parse_args()

    log = np.loadtxt(args.vehicle, delimiter=",", skiprows=1)
    span = args.start, args.start + args.duration
    streams = [
        latched(args.start),
        odometry(log, *span),
        imu(log, *span),
        looped(DATA / "lidar" / args.lidar, "/points", "lidar", 10, *span),
    ]
    if not args.no_camera:
        streams.append(looped(DATA / "camera/kinect", "/camera/image_raw", "camera", 5, *span))

    with Writer(args.output, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {}
        for time, topic, message in heapq.merge(*streams, key=lambda item: item[0]):
            if topic not in connections:
                qos = [LATCHED] if topic in ("/tf_static", "/robot_description") else []
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=STORE, offered_qos_profiles=qos
                )
            writer.write(connections[topic], time, STORE.serialize_cdr(message, message.__msgtype__))


if __name__ == "__main__":
    main()
