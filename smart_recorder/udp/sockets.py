"""Opens the socket of a UDP port that is recorded."""

import ipaddress
import math
import socket

from smart_recorder.config.schema import Udp
from smart_recorder.core.errors import InputError

_MOST_SOCKETS = 127  # for one address, as in native/socket_pool.hpp


def sysctl_line(size: int) -> str:
    return f"sudo sysctl -w net.core.rmem_max={size}"


def least_rmem_max(entry: Udp) -> int:
    """Returns the limit under which the port gets its whole buffer. Only unicast can be spread over many sockets."""
    address = ipaddress.IPv4Address(entry.address)
    is_shared = address.is_multicast or address.packed[-1] == 255
    return entry.buffer if is_shared else math.ceil(entry.buffer / _MOST_SOCKETS)


def open_socket(entry: Udp) -> socket.socket:
    source = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        is_multicast = ipaddress.IPv4Address(entry.address).is_multicast
        # On a shared unicast port, one of the sockets would take the packets away from the other.
        source.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, is_multicast)
        source.bind((entry.address, entry.port))
        if is_multicast:
            membership = socket.inet_aton(entry.address) + socket.inet_aton(entry.interface)
            source.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    except OSError as error:
        source.close()
        raise InputError(f"cannot listen on UDP {entry.address}:{entry.port}: {error.strerror}") from None
    return source
