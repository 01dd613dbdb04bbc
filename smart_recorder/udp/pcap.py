"""Writes packets as an Ethernet capture with nanosecond times."""

import socket
import struct
from collections.abc import Iterable
from pathlib import Path

from smart_recorder.core.units import SECOND
from smart_recorder.udp.packets import Packet

_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 262144, 1)
_ETHERNET = b"\xff" * 6 + b"\x02\0\0\0\0\1" + b"\x08\0"  # a socket does not tell the hardware addresses


def write_pcap(path: Path, packets: Iterable[Packet]) -> int:
    count = 0
    with path.open("xb") as file:
        file.write(_FILE_HEADER)
        for count, packet in enumerate(packets, 1):
            target = socket.inet_aton("255.255.255.255" if packet.address == "0.0.0.0" else packet.address)
            size = len(packet.data)
            ip = bytearray(
                struct.pack(
                    ">BBHHHBBHI4s", 0x45, 0, 28 + size, count % 2**16, 0, 64, 17, 0, packet.sender_address, target
                )
            )
            struct.pack_into(">H", ip, 10, -sum(struct.unpack(">10H", ip)) % 0xFFFF)
            frame = b"".join(
                (_ETHERNET, ip, struct.pack(">HHHH", packet.sender_port, packet.port, 8 + size, 0), packet.data)
            )
            file.write(struct.pack("<IIII", *divmod(packet.time, SECOND), len(frame), len(frame)) + frame)
    return count
