"""How evenly `play` publishes a `best`-coded 128-beam lidar at 10 Hz."""

import tempfile
import time
from pathlib import Path

import numpy as np
import rclpy
from processes import SMART_RECORDER, running
from recordings import DATA
from sensor_msgs.msg import PointCloud2

from smart_recorder import Reader
from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.nodes.subscriptions.receiver import receiver_of

SWEEPS = 150


def main() -> None:
    sweeps, taken = list(Reader(DATA / "lidar/ouster_os1_128_lowrate").messages()), []
    with tempfile.TemporaryDirectory() as folder:
        writer = ArchiveWriter(Path(folder))
        for number in range(SWEEPS):
            writer.write(sweeps[number % len(sweeps)]._replace(time=(number + 1) * 10**8))
        writer.close()
        rclpy.init()
        subscription = receiver_of(
            rclpy.create_node("viewer"), "/points", PointCloud2, reliability=1, durability=2, depth=40
        )
        with running(*SMART_RECORDER, "play", folder) as player:
            while player.poll() is None:
                time.sleep(0.05)
                taken += [message.publish_time for message in subscription.take().messages]
    steps = np.diff(taken) / 1e6
    spread = f"{steps.min():.0f} to {steps.max():.0f} ms apart (median {np.median(steps):.0f})"
    print(f"{len(taken)} of {SWEEPS} sweeps, {spread}")


if __name__ == "__main__":
    main()
