"""The least that recording the reference load can cost in Python: drain every 50 ms, then CRC and write in a thread."""

import argparse
import contextlib
import queue
import threading
import time
import zlib
from pathlib import Path

import rclpy
import zstandard
from sensor_msgs.msg import Image, Imu, PointCloud2


def write(path: Path, batches: queue.SimpleQueue[list[bytes]], compress: bool) -> None:
    compressor = zstandard.ZstdCompressor(level=1)
    with path.open("wb") as file:
        while True:
            batch = batches.get()
            for data in (b"".join(d for d in batch if len(d) < 10_000), *(d for d in batch if len(d) >= 10_000)):
                stored = compressor.compress(data) if compress else data
                file.write(zlib.crc32(stored).to_bytes(4, "little"))
                file.write(stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--zstd", action="store_true")
    arguments = parser.parse_args()
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("bare_recorder")
    topics = {"/points": PointCloud2, "/camera/image_raw": Image} | {f"/imu_{n}": Imu for n in range(30)}
    subscriptions = [
        node.create_subscription(kind, topic, lambda _: None, 1000, raw=True) for topic, kind in topics.items()
    ]
    batches: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
    threading.Thread(target=write, args=(arguments.output, batches, arguments.zstd), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(0.05)
            batch = []
            for subscription in subscriptions:
                with subscription.handle:
                    while taken := subscription.handle.take_message(subscription.msg_type, True):
                        batch.append(taken[0])
            batches.put(batch)


if __name__ == "__main__":
    main()
