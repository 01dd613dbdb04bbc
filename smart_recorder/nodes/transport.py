"""Chooses how Fast DDS delivers messages to one of our processes, unless the user has chosen.

A publisher with the default settings has 512 kB of shared memory. A cloud overwrites whatever is still unread there,
its own beginning included. Over UDP the same data waits in the receiver's socket buffer, whose size is ours to set.
"""

import contextlib
import filecmp
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from smart_recorder.core import files

_PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
# Each of these can leave a participant with no UDPv4 transport.
_TRANSPORT_VARIABLES = (
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_ENVIRONMENT_FILE",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
)
_PROFILES_IN_WORKING_FOLDER = "DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"
_SENDERS_OF_LARGE_MESSAGES = "demo_vehicle", "link_receiver", "link_sender", "player"
_WANTED_BUFFER, _LEAST_CAPACITY = 32 << 20, 8 << 20
_SO_RCVBUFFORCE = 33


@contextlib.contextmanager
def chosen_transport(node_name: str) -> Iterator[None]:
    """The process's first node must be made inside. Afterwards the environment is the user's again, for children."""
    changes, earlier_sockets = _changed_variables(node_name), _open_sockets()
    originals = {variable: os.environ.get(variable) for variable in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for variable, value in originals.items():
            if value is None:
                del os.environ[variable]
            else:
                os.environ[variable] = value
    if _has_default_settings():
        # A profile could size them only by adding a transport, which would ignore ROS_LOCALHOST_ONLY.
        for _, descriptor in _open_sockets() - earlier_sockets:
            with socket.socket(fileno=os.dup(descriptor)) as opened:
                if opened.type == socket.SOCK_DGRAM:
                    _enlarge_buffer(opened)


def _changed_variables(node_name: str) -> dict[str, str]:
    """What to change in the environment. Other middleware ignores it."""
    folder = files.shipped("config")
    if udp_capacity():
        return dict.fromkeys(_PROFILE_VARIABLES, str(folder / "fastdds_receive_by_udp.xml"))
    if node_name in _SENDERS_OF_LARGE_MESSAGES:
        return {}
    holders = [name for name in _PROFILE_VARIABLES if _names_copy_of(name, folder / "fastdds_large_messages.xml")]
    return dict.fromkeys(holders, str(folder / "fastdds_receive_by_shared_memory.xml"))


def udp_capacity() -> int:
    """How many bytes can wait for us in a socket, or 0 if we do not choose UDP.

    With a small buffer, UDP would hold no more than shared memory does.
    """
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        capacity = _enlarge_buffer(probe)
    return capacity if capacity >= _LEAST_CAPACITY and _has_default_settings() else 0


def _has_default_settings() -> bool:
    has_variable = any(os.environ.get(name) for name in (*_PROFILE_VARIABLES, *_TRANSPORT_VARIABLES))
    return not has_variable and not any(map(os.path.exists, _PROFILES_IN_WORKING_FOLDER))


def _names_copy_of(variable: str, profile: Path) -> bool:
    try:
        return filecmp.cmp(os.environ.get(variable, ""), profile, shallow=False)
    except OSError:  # Fast DDS reports a file that it cannot read
        return False


def _enlarge_buffer(receiver: socket.socket) -> int:
    """Returns the capacity, which Linux makes twice the size granted. Only packets that wait take memory."""
    if receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < 2 * _WANTED_BUFFER:
        try:
            receiver.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _WANTED_BUFFER)
        except OSError:  # that takes CAP_NET_ADMIN
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _WANTED_BUFFER)  # up to net.core.rmem_max
    return receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)


def _open_sockets() -> set[tuple[str, int]]:
    """Each one's identity and file descriptor."""
    found = set()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since it was listed
            if (target := link.readlink().name).startswith("socket:"):
                found.add((target, int(link.name)))
    return found
