#!/usr/bin/env python3
"""Publish the reference load over DDS, on this host only.

/points: a real 6.3 MB lidar frame at 10 Hz. /camera/image_raw: a real 0.9 MB image at 10 Hz.
/imu_0 ... /imu_29: 100 Hz each. About 73 MB/s and 3,020 messages a second. Every message carries
its sequence number in header.stamp.nanosec. Starts once every topic has a subscriber, and prints
as JSON the number sent per topic and the time at which each cloud was sent.
"""

import argparse
import json
import os
import struct
import sys
import time
from pathlib import Path

import rclpy
from mcap.reader import make_reader
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from recordings import DATA
from sensor_msgs.msg import Image, Imu, PointCloud2

TICK_HZ = 100


def frames(bag: Path, topic: str) -> list[bytes]:
    with next(bag.glob("*.mcap")).open("rb") as stream:
        return [message.data for _, _, message in make_reader(stream).iter_messages(topics=[topic])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--lidar", default="ouster_os1_128_lowrate", help="a set in data/lidar")
    parser.add_argument("--small-topics", type=int, default=30)
    parser.add_argument("--small-rate", type=int, default=100, choices=[1, 10, 20, 50, 100], help="in Hz")
    parser.add_argument("--subscribers", type=int, default=1, help="how many to wait for, on each topic")
    parser.add_argument("--best-effort", action="store_true")
    parser.add_argument("--only-small", action="store_true")
    args = parser.parse_args()

    sources = [
        ("/points", PointCloud2, 10, frames(DATA / "lidar" / args.lidar, "/points")),
        ("/camera/image_raw", Image, 10, frames(DATA / "camera/kinect", "/camera/image_raw")),
    ]
    sources = [] if args.only_small else sources
    sources += [(f"/imu_{n}", Imu, args.small_rate, [serialize_message(Imu())]) for n in range(args.small_topics)]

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
