import socket
import time

import numpy as np

from support import SECOND, samples

PACKETS = samples.channel("/udp", "smart_recorder/Packets")
LOOPBACK = 0x7F000001


def serialize(packets):
    """A Packets message, made by rosbags."""
    types, first = samples.STORE.types, packets[0]
    stamp = types["builtin_interfaces/msg/Time"](*divmod(first.time, SECOND))
    message = types[PACKETS.type](
        header=types["std_msgs/msg/Header"](stamp, ""),
        address=first.address,
        port=first.port,
        times=np.array([packet.time for packet in packets], np.int64),
        sender_addresses=np.array([packet.sender_address for packet in packets], np.uint32),
        sender_ports=np.array([packet.sender_port for packet in packets], np.uint16),
        sizes=np.array([len(packet.data) for packet in packets], np.uint32),
        data=np.frombuffer(b"".join(packet.data for packet in packets), np.uint8),
    )
    return bytes(samples.STORE.serialize_cdr(message, PACKETS.type))


def free_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def send(port, payloads, pause=0, address="127.0.0.1"):
    """Returns the sender's port."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for payload in payloads:
            sender.sendto(payload, (address, port))
            if pause:
                time.sleep(pause)
        return sender.getsockname()[1]
