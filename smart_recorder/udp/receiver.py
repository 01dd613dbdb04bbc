"""The capture process: takes a socket's packets in batches, and writes Packets messages to its standard output.

It is a process of its own, because the socket could overflow while a thread waited for the GIL. It ends when its
standard input closes.
"""

import ctypes
import errno
import queue
import select
import signal
import socket
import struct
import sys
import threading
import time

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.units import SECOND
from smart_recorder.udp.packets import serialize

# What precedes each message: its size, its last packet's time, and how many packets were dropped before it.
PREFIX = struct.Struct("<IqI")

_SO_TIMESTAMPNS = 35
_SLOTS, _MAX_DATAGRAM = 256, 65536 + 64  # 64 spare bytes keep the slots from competing for the same CPU cache sets
_BATCH_PERIOD = 0.05
_MAX_BATCH_BYTES = 8 << 20
_MAX_WAITING_BYTES = 64 << 20
_BUFFER_FILL_RATE = 250e6  # bytes a second at gigabit speed, as the kernel counts them

# Linux's struct mmsghdr, and a slot's iovec, sockaddr_in and timestamp cmsghdr.
_WORD = np.uintp
_HEADER = np.dtype(
    [
        ("message", np.dtype([("name", _WORD), ("name_size", "u4"), ("vector", _WORD), ("vectors", _WORD),
                              ("control", _WORD), ("control_size", _WORD), ("flags", "i4")], align=True)),
        ("size", "u4"),
    ],
    align=True,
)  # fmt: skip
_SENDER = np.dtype([("family", "u2"), ("port", ">u2"), ("address", ">u4"), ("zeros", "V8")])
_CONTROL = np.dtype([("size", _WORD), ("level", "i4"), ("type", "i4"), ("seconds", np.intp), ("nanoseconds", np.intp)])


class BatchSocket:
    """Calls recvmmsg, which Python does not wrap."""

    def __init__(self, source: socket.socket) -> None:
        self._socket = source
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._data = np.empty((_SLOTS, _MAX_DATAGRAM), np.uint8)
        self._senders, self._controls = np.zeros(_SLOTS, _SENDER), np.zeros(_SLOTS, _CONTROL)
        self._vectors, self._headers = np.zeros((_SLOTS, 2), _WORD), np.zeros(_SLOTS, _HEADER)

        def addresses(array: NDArray[np.generic]) -> NDArray[np.int64]:
            return np.arange(_SLOTS, dtype=np.int64) * array.strides[0] + array.ctypes.data

        self._vectors[:, 0], self._vectors[:, 1] = addresses(self._data), _MAX_DATAGRAM
        message = self._headers["message"]
        message["name"], message["name_size"] = addresses(self._senders), _SENDER.itemsize
        message["vector"], message["vectors"] = addresses(self._vectors), 1
        message["control"], message["control_size"] = addresses(self._controls), _CONTROL.itemsize

    def take(self) -> tuple[NDArray[np.int64], bytes] | None:
        """A table whose rows are the times, sender addresses, sender ports and sizes, and the joined payloads."""
        headers = ctypes.c_void_p(self._headers.ctypes.data)
        count = self._libc.recvmmsg(self._socket.fileno(), headers, _SLOTS, int(socket.MSG_DONTWAIT), None)
        if count < 0 and ctypes.get_errno() not in (errno.EAGAIN, errno.EINTR):
            raise OSError(ctypes.get_errno(), "recvmmsg failed")
        if count <= 0:
            return None
        sizes, senders, controls = self._headers["size"][:count], self._senders[:count], self._controls[:count]
        times = controls["seconds"].astype(np.int64) * SECOND + controls["nanoseconds"]
        if (sizes == sizes[0]).all():
            payloads = self._data[:count, : sizes[0]].tobytes()
        else:
            payloads = b"".join(slot[:size].data for slot, size in zip(self._data, sizes.tolist(), strict=False))
        return np.array((times, senders["address"], senders["port"], sizes), np.int64), payloads


def ask_for_timestamps(source: socket.socket) -> None:
    source.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)


class _Output(threading.Thread):
    """Writes to standard output in its own thread, so that a slow recorder does not delay reading the socket."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.messages: queue.SimpleQueue[tuple[bytes, bytes] | None] = queue.SimpleQueue()
        self.given = self.written = 0

    def run(self) -> None:
        while parts := self.messages.get():
            try:
                sys.stdout.buffer.writelines(parts)
                sys.stdout.buffer.flush()
            except BrokenPipeError:
                return
            self.written += len(parts[1])


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    source = socket.socket(fileno=int(sys.argv[1]))
    address, port = source.getsockname()
    batches, output = BatchSocket(source), _Output()
    output.start()
    output.messages.put((PREFIX.pack(0, 0, 0), b""))
    pause = min(0.02, max(0.001, source.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) / _BUFFER_FILL_RATE))
    dropped, is_last = 0, False
    while not is_last:
        columns: list[NDArray[np.int64]] = []
        payloads, size, until = [], 0, time.monotonic() + _BATCH_PERIOD
        while not is_last and size < _MAX_BATCH_BYTES and time.monotonic() < until:
            if not columns:
                select.select([sys.stdin, source], [], [])  # an idle sensor costs nothing
            is_last = bool(select.select([sys.stdin], [], [], pause)[0])
            while size < _MAX_BATCH_BYTES and (batch := batches.take()):
                columns.append(batch[0])
                payloads.append(batch[1])
                size += len(batch[1]) + 32 * batch[0].shape[1]
                if batch[0].shape[1] < _SLOTS:
                    break
        if columns and output.given - output.written > _MAX_WAITING_BYTES:
            dropped += sum(part.shape[1] for part in columns)
        elif columns:
            table = np.concatenate(columns, axis=1)
            message = serialize(address, port, tuple(table), payloads)
            output.given += len(message)
            output.messages.put((PREFIX.pack(len(message), int(table[0, -1]), dropped), message))
            dropped = 0
    output.messages.put(None)
    output.join()
