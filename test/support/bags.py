"""Writes source bags with rosbags."""

import hashlib

from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from support import samples

_NEVER = QosTime(9223372036, 854775807)
_LATCHED = Qos(
    *(QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL),
    *(_NEVER, _NEVER, QosLiveliness.AUTOMATIC, _NEVER, False),
)
_ANY_HASH = "RIHS01_" + "0" * 64
ODOM = samples.channel("/odom", "nav_msgs/Odometry")
IMAGE = samples.channel("/image", "sensor_msgs/CompressedImage")


def write_bag(path, messages, storage="mcap"):
    with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        connections = {}
        for channel, time, data, *_ in messages:
            if channel not in connections:
                qos = [_LATCHED] * channel.latched_publishers
                is_known = channel.type in samples.STORE.fielddefs
                kind = {"typestore": samples.STORE} if is_known else {"msgdef": channel.definition, "rihs01": _ANY_HASH}
                connections[channel] = writer.add_connection(
                    channel.topic, channel.type, offered_qos_profiles=qos, **kind
                )
            writer.write(connections[channel], time, data)
    return path


def braking_drive(path, odometry=ODOM, storage="mcap"):
    """60 s at 10 Hz, with a hard brake that fires at 40.1 s."""
    messages = []
    for tick in range(600):
        messages.append(samples.message(odometry, tick / 10, twist__twist__linear__x=20.0 * (tick < 400)))
        messages.append(samples.message(IMAGE, tick / 10, format=f"{tick} " + "x" * 5000))
    return write_bag(path, messages, storage)


def fingerprint(path):
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in files if file.is_file()}
