"""Turns a UDP port's packets into Packets messages. A native thread drains the socket (native/udp_capture.hpp)."""

import logging
import os

import smart_recorder._udp as _udp
from smart_recorder.config.schema import Udp
from smart_recorder.core.model import BEST_EFFORT, Channel, Message, Qos
from smart_recorder.core.topics import PACKETS_TYPE
from smart_recorder.messages.definitions import with_definition
from smart_recorder.udp.sockets import open_socket, sysctl_line

log = logging.getLogger(__name__)

_MAX_WAITING_BYTES = 64 << 20


class Capture:
    def __init__(self, entry: Udp) -> None:
        self.channel = with_definition(Channel(entry.topic_name, PACKETS_TYPE, qos=(Qos(reliability=BEST_EFFORT),)))
        self._entry, self._socket = entry, open_socket(entry)
        self._native, self.thread_id, capacity = _udp.start(self._socket.fileno(), entry.buffer, _MAX_WAITING_BYTES)
        if entry.cpus:
            os.sched_setaffinity(self.thread_id, entry.cpus)
        granted = capacity // 2  # Linux doubles it for its own use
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

    def take(self) -> tuple[list[Message], int]:
        """The messages that are new since the last call, and the number of packets lost in that time."""
        batches, dropped = _udp.take(self._native, self._entry.address, self._entry.port)
        return [Message(self.channel, received, data, received) for received, data in batches], dropped

    def stop(self) -> None:
        """Ends the capture. The packets that have already arrived can still be fetched with `take`."""
        _udp.stop(self._native)
