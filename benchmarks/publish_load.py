#!/usr/bin/env python3
"""Publish a load over DDS, on this host only.

reference: a real 6.3 MB cloud and a real 0.9 MB image at 10 Hz, and 30 IMU topics at 100 Hz: 73 MB/s.
heavy:     two such lidars, four raw cameras at 20 Hz, and the IMU topics: 238 MB/s.
jpeg:      six cameras of 300 kB of noise at 25 Hz, and the IMU topics: 46 MB/s.
chatty:    100 IMU topics at 100 Hz, and nothing else.

Every message carries its sequence number in header.stamp.nanosec. It starts once every topic has a subscriber,
and prints as JSON the number sent per topic and the time at which each cloud of /points was sent.
"""

import argparse
import json
import os
import struct
import sys
import time
from pathlib import Path
from typing import NamedTuple

import rclpy
from mcap.reader import make_reader
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from recordings import DATA
from sensor_msgs.msg import CompressedImage, Image, Imu, PointCloud2

TICK_HZ = 100
LOADS = "reference", "heavy", "jpeg", "chatty"


class Source(NamedTuple):
    topic: str
    message_type: type
    hz: int
    payloads: list[bytes]


def frames(bag: Path, topic: str) -> list[bytes]:
    with next(bag.glob("*.mcap")).open("rb") as stream:
        return [message.data for _, _, message in make_reader(stream).iter_messages(topics=[topic])]


def large_sources(load: str, lidar: str) -> list[Source]:
    if load == "chatty":
        return []
    if load == "jpeg":
        return [Source(f"/cam_{n}/compressed", CompressedImage, 25, noise_pictures()) for n in range(6)]
    points = Source("/points", PointCloud2, 10, frames(DATA / "lidar" / lidar, "/points"))
    if load == "reference":
        return [points, Source("/camera/image_raw", Image, 10, frames(DATA / "camera/kinect", "/camera/image_raw"))]
    street = frames(DATA / "drives/kitti_following", "/camera/image_raw")
    cameras = [Source(f"/cam_{n}/image_raw", Image, 20, street) for n in range(4)]
    return [points, points._replace(topic="/points_rear"), *cameras]


def noise_pictures() -> list[bytes]:
    return [serialize_message(CompressedImage(format="jpeg", data=os.urandom(300_000))) for _ in range(20)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--load", choices=LOADS, default="reference")
    parser.add_argument("--lidar", default="ouster_os1_128_lowrate", help="a set in data/lidar")
    parser.add_argument("--small-topics", type=int, help="default: 30, or 100 for chatty")
    parser.add_argument("--small-rate", type=int, default=100, choices=[1, 10, 20, 50, 100], help="in Hz")
    parser.add_argument("--subscribers", type=int, default=1, help="how many to wait for, on each topic")
    parser.add_argument("--best-effort", action="store_true")
    args = parser.parse_args()

    if args.small_topics is None:
        args.small_topics = 100 if args.load == "chatty" else 30
    sources = large_sources(args.load, args.lidar)
    sources += [Source(f"/imu_{n}", Imu, args.small_rate, [serialize_message(Imu())]) for n in range(args.small_topics)]

    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", "91")
    rclpy.init()
    node = rclpy.create_node("reference_load")
    reliability = ReliabilityPolicy.BEST_EFFORT if args.best_effort else ReliabilityPolicy.RELIABLE
    publishers = {
        topic: node.create_publisher(kind, topic, QoSProfile(depth=hz, reliability=reliability))
        for topic, kind, hz, _ in sources
    }
    deadline = time.monotonic() + 60
    while not all(publisher.get_subscription_count() >= args.subscribers for publisher in publishers.values()):
        if time.monotonic() > deadline:
            sys.exit("too few subscribers on some topics after 60 s")
        time.sleep(0.05)
    time.sleep(1)
    print("publishing", file=sys.stderr, flush=True)

    sent, cloud_times = dict.fromkeys(publishers, 0), []
    start = time.monotonic()
    for tick in range(round(args.seconds * TICK_HZ)):
        time.sleep(max(0.0, start + tick / TICK_HZ - time.monotonic()))
        for topic, _, hz, payloads in sources:
            if tick % (TICK_HZ // hz) == 0:
                payload = payloads[sent[topic] % len(payloads)]
                stamp = struct.pack("<iI", int(time.time()), sent[topic])
                publishers[topic].publish(b"".join((payload[:4], stamp, memoryview(payload)[12:])))
                sent[topic] += 1
                if topic == "/points":
                    cloud_times.append(time.time_ns())
    print(json.dumps({"seconds": time.monotonic() - start, "sent": sent, "cloud_times": cloud_times}), flush=True)
    time.sleep(4)  # lets reliable subscribers catch up: Fast DDS offers a repair every 3 s


if __name__ == "__main__":
    main()
