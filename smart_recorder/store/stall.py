"""Tells a slow upload from a stalled one. obstore shows no progress, and its read timeout runs while it sends."""

import asyncio
import contextlib
import os
import socket
import stat
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

_BYTE_COUNTS = slice(120, 136)  # tcpi_bytes_acked and tcpi_bytes_received, in Linux's struct tcp_info


def run_until_stalled(request: Callable[[], Awaitable[T]], patience: float) -> T:
    """Raises TimeoutError once no connection of this process has moved a byte for `patience` seconds."""

    async def watch() -> T:
        loop, answer = asyncio.get_running_loop(), asyncio.ensure_future(request())
        counts, moved_at = set[bytes](), loop.time()
        while loop.time() - moved_at < patience:
            await asyncio.wait([answer], timeout=patience / 10)
            if answer.done():
                return answer.result()
            before, counts = counts, _byte_counts()
            if counts - before:
                moved_at = loop.time()
        raise TimeoutError("timed out")

    return asyncio.run(watch())  # which cancels the request if it is still open


def _byte_counts() -> set[bytes]:
    counts = set()
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208 - they are numbers
        with contextlib.suppress(OSError):  # it has been closed, or is not TCP
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
                    counts.add(copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTE_COUNTS.stop)[_BYTE_COUNTS])
    return counts
