"""The recorder's side of a UDP port: the socket, and the process that drains it."""

import contextlib
import fcntl
import ipaddress
import logging
import os
import queue
import socket
import struct
import subprocess
import threading
import time
from typing import IO

from smart_recorder.config.schema import Udp
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import BEST_EFFORT, Channel, Message, Qos
from smart_recorder.core.processes import start_module
from smart_recorder.core.topics import PACKETS_TYPE
from smart_recorder.messages.definitions import with_definition
from smart_recorder.udp.receiver import PREFIX, ask_for_timestamps

log = logging.getLogger(__name__)

_SO_RCVBUFFORCE, _SO_MEMINFO = 33, 55
_PIPE_SIZE = 1 << 20
_TIMEOUT = 10.0


def sysctl_line(size: int) -> str:
    return f"sudo sysctl -w net.core.rmem_max={size}"


def open_socket(entry: Udp) -> socket.socket:
    source = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        ask_for_timestamps(source)
        source.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, entry.buffer)
        with contextlib.suppress(PermissionError):  # with CAP_NET_ADMIN, the system's limit does not apply
            source.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, entry.buffer)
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


class Capture:
    def __init__(self, entry: Udp) -> None:
        self.channel = with_definition(Channel(entry.topic_name, PACKETS_TYPE, qos=(Qos(reliability=BEST_EFFORT),)))
        self._entry, self._socket = entry, open_socket(entry)
        self._batches: queue.SimpleQueue[tuple[Message, int]] = queue.SimpleQueue()
        self._kernel_drops = 0
        self._ready = threading.Event()
        granted = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles it for its own use
        if granted < entry.buffer:
            log.warning(
                "%s got a receive buffer of %d bytes, not %d; run: %s",
                entry.topic_name,
                granted,
                entry.buffer,
                sysctl_line(entry.buffer),
            )
        else:
            log.info("%s has a receive buffer of %d bytes", entry.topic_name, granted)
        self._start()
        self._ready.wait(_TIMEOUT)

    def take(self) -> tuple[list[Message], int]:
        """The messages that are new since the last call, and the number of packets lost in that time."""
        if self._process.poll() is not None and not self._input.closed and time.monotonic() - self._started > 1:
            log.warning(
                "the capture of %s ended with status %d; restarting it", self.channel.topic, self._process.returncode
            )
            self._input.close()
            self._start()
        drops = struct.unpack("9I", self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))[8]
        lost, self._kernel_drops = (drops - self._kernel_drops) % 2**32, drops
        batches = [self._batches.get() for _ in range(self._batches.qsize())]
        return [message for message, _ in batches], lost + sum(dropped for _, dropped in batches)

    def stop(self) -> None:
        """Ends the capture. The packets that have already arrived can still be fetched with `take`."""
        self._input.close()
        self._reader.join(1)

    def _start(self) -> None:
        descriptor, pipe = self._socket.fileno(), subprocess.PIPE
        self._process = start_module(
            "smart_recorder.udp.receiver", [str(descriptor)], stdin=pipe, stdout=pipe, pass_fds=[descriptor]
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._started = self._process.stdin, time.monotonic()
        if self._entry.cpus:
            os.sched_setaffinity(self._process.pid, self._entry.cpus)
        with contextlib.suppress(PermissionError):
            fcntl.fcntl(self._process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        self._reader = threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True)
        self._reader.start()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while len(prefix := pipe.read(PREFIX.size)) == PREFIX.size:
                size, received, dropped = PREFIX.unpack(prefix)
                self._ready.set()
                if size and len(data := pipe.read(size)) == size:
                    self._batches.put((Message(self.channel, received, data, received), dropped))
