"""Sends recorded packets again, with their original timing."""

import socket
import time
from collections.abc import Iterable

from smart_recorder.core.errors import InputError
from smart_recorder.core.units import LONGEST_SILENCE, SECOND
from smart_recorder.udp.packets import Packet


def parse_target(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise InputError(f"--udp is '{text}', but must be HOST:PORT")
    try:
        return socket.gethostbyname(host), int(port)
    except OSError as error:
        raise InputError(f"cannot find the host {host}: {error.strerror}") from None


def send_packets(packets: Iterable[Packet], target: tuple[str, int], rate: float) -> int:
    count, due, previous = 0, 0.0, None
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        for packet in packets:
            is_first = previous is None or not 0 <= packet.time - previous <= LONGEST_SILENCE
            due = time.monotonic() if is_first else due + (packet.time - (previous or 0)) / SECOND / rate
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            sender.sendto(packet.data, target)
            count, previous = count + 1, packet.time
    return count
