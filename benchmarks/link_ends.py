"""The publisher and the subscriber of the link's benchmark and tests. Both stop at SIGINT."""

import argparse
import contextlib
import json
import struct
import time
import zlib
from pathlib import Path

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.serialization import serialize_message
from recordings import DATA
from sensor_msgs.msg import Imu, PointCloud2

from smart_recorder import Reader
from smart_recorder.nodes.subscriptions.receiver import receiver_of

IMU_RATE = 400


def imu_messages() -> list[bytes]:
    accel, gyro = (
        np.loadtxt(DATA / f"vehicle/comma2k19/{n}.csv", delimiter=",", skiprows=1)[:, 1:4] for n in ("accel", "gyro")
    )
    messages, imu = [], Imu()
    for linear, angular in zip(accel.tolist(), gyro.tolist(), strict=False):
        imu.linear_acceleration.x, imu.linear_acceleration.y, imu.linear_acceleration.z = linear
        imu.angular_velocity.x, imu.angular_velocity.y, imu.angular_velocity.z = angular
        messages.append(serialize_message(imu))
    return messages


def publish(node: Node, arguments: argparse.Namespace, log: list[tuple[str, int, int, int]]) -> None:
    sources = [(node.create_publisher(Imu, "/imu", 400), 1, imu_messages())]
    if arguments.lidar:
        clouds = [message.data for message in Reader(DATA / "lidar/velodyne_vlp32c").messages()]
        sources.append((node.create_publisher(PointCloud2, "/points", 10), IMU_RATE // 10, clouds))
    start = time.monotonic()
    for tick in range(IMU_RATE * 300):
        time.sleep(max(0.0, start + tick / IMU_RATE - time.monotonic()))
        for publisher, period, payloads in sources:
            if tick % period == 0:
                payload, now = payloads[tick // period % len(payloads)], time.time_ns()
                data = payload[:4] + struct.pack("<iI", *divmod(now, 10**9)) + payload[12:] + bytes(-len(payload) % 4)
                publisher.publish(data)
                log.append((publisher.topic_name, now, now, zlib.crc32(data)))


def subscribe(node: Node, arguments: argparse.Namespace, log: list[tuple[str, int, int, int]]) -> None:
    kinds = {"/imu": Imu, "/points": PointCloud2}
    subscriptions = {
        t: receiver_of(node, arguments.prefix + t, kind, reliability=1, durability=2, depth=400)
        for t, kind in kinds.items()
    }
    for _ in range(50 * 300):
        time.sleep(0.02)
        for topic, subscription in subscriptions.items():
            for _, received, data, *_ in subscription.take().messages:
                seconds, fraction = struct.unpack_from("<iI", data, 4)
                log.append((topic, seconds * 10**9 + fraction, received, zlib.crc32(data)))
                if len(log) == 1:
                    arguments.log.touch()  # says that messages have begun to arrive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=("publish", "subscribe"))
    parser.add_argument("log", type=Path, help="gets the topic, send time, receive time and CRC of each message")
    parser.add_argument("--lidar", action="store_true")
    parser.add_argument("--prefix", default="")
    arguments, log = parser.parse_args(), []
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    with contextlib.suppress(KeyboardInterrupt):
        (publish if arguments.role == "publish" else subscribe)(rclpy.create_node(arguments.role), arguments, log)
    arguments.log.write_text(json.dumps(log))


if __name__ == "__main__":
    main()
