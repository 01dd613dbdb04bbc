"""Tells at once that a recorder runs on this host, which DDS can take seconds to find out.

The recorder holds a name in Linux's abstract socket namespace. Every user sees it, and it ends with the process.
"""

import contextlib
import hashlib
import os
import socket


def _address(rules_topic: str) -> str:
    domain = int(os.environ.get("ROS_DOMAIN_ID") or 0)
    return f"\0smart_recorder/{domain}/{hashlib.sha256(rules_topic.encode()).hexdigest()}"


def announce_recorder(rules_topic: str) -> socket.socket:
    """Says that a recorder publishes its rules on this topic, until the returned socket is closed."""
    sign = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with contextlib.suppress(OSError):  # another recorder of the vehicle has said so
        sign.bind(_address(rules_topic))
    return sign


def is_recorder_present(rules_topic: str) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(_address(rules_topic)) == 0
