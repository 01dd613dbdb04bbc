"""The link's sender: codes windows and sends their parts, no faster than the link delivers them."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.config.schema import Link
from smart_recorder.hyperframe.layout import MAX_RAW
from smart_recorder.hyperframe.packing import StreamBuilder, Window, WindowCoder
from smart_recorder.link import erasure
from smart_recorder.link.pace import BURST_RATE, Pace, Report

_MAX_BACKLOG = 3  # if more windows than this are waiting, the oldest is dropped
_REFRESH_PERIOD = 1.0  # the fewest seconds between two repeats of the latched messages
_HEARTBEAT_PERIOD = 1.0  # seconds between empty windows, which let a receiver notice that it missed the last real one
_MAX_SEND_TIME = 0.05  # on a fast link, a window's parts are spread over at most this many seconds
_BURST_TIME = 0.005  # seconds' worth of parts that may be sent without a pause


class Part(NamedTuple):
    """One packet's share of a window. It has the same fields as the Hyperframe message."""

    stream: int
    sequence: int
    size: int
    part: int
    part_count: int
    has_latched: bool
    data: bytes


class Sender:
    def __init__(self, settings: Link, publish: Callable[[Part], None]) -> None:
        self.dropped = 0
        self._settings, self._publish = settings, publish
        self.stream, self._sequence = secrets.randbits(32), 0
        self._pace = Pace(settings.max_rate)
        self._latched = LatchedStore()
        self._wants_refresh, self._refreshed = False, -_REFRESH_PERIOD
        self._submitted = 0.0
        self._waiting: deque[tuple[int, Window, bool] | None] = deque()
        self._changed, self._given_up = threading.Condition(), threading.Event()
        self.thread = threading.Thread(target=self._send_all, daemon=True)
        self.thread.start()

    def submit(self, window: Window) -> None:
        """Queues a window for sending, and never blocks."""
        # The receiver uses the times only to space messages, so send steady times, which never jump.
        fresh = [m._replace(time=m.time + window.offset) for m in window.messages if len(m.data) <= MAX_RAW]
        window = Window(window.start + window.offset, window.end + window.offset)
        refresh = self._wants_refresh and time.monotonic() - self._refreshed >= _REFRESH_PERIOD
        window.messages = (self._latched.copies(window.start) if refresh else []) + fresh
        if refresh:
            self._wants_refresh, self._refreshed = False, time.monotonic()
        for message in filter(lambda message: is_carried(message.channel), fresh):
            self._latched.add(message)
        if window.messages or refresh or time.monotonic() - self._submitted >= _HEARTBEAT_PERIOD:
            self._submitted = time.monotonic()
            with self._changed:
                self._waiting.append((self._sequence, window, refresh))
                self._sequence += 1
                if len(self._waiting) > _MAX_BACKLOG:
                    self._waiting.popleft()
                    self.dropped += 1
                self._changed.notify()

    def refresh_latched(self) -> None:
        self._wants_refresh = True

    def add_report(self, receiver: str, report: Report) -> None:
        self._wants_refresh = self._wants_refresh or bool(report.needs_latched)
        self._pace.add_report(receiver, report)

    def close(self, timeout: float) -> None:
        """Sends what it can within `timeout`, and drops the rest. Nothing is published after it returns."""
        with self._changed:
            self._waiting.append(None)
            self._changed.notify()
        self.thread.join(timeout)
        self._given_up.set()
        self.thread.join()

    def _next(self) -> tuple[int, Window, bool] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            return self._waiting.popleft()

    def _send_all(self) -> None:
        coder, due = WindowCoder(), 0.0
        while job := self._next():
            sequence, window, has_latched = job
            # Every window defines its channels, so it can be read alone. The receiver has the types installed.
            subframes = [
                s._replace(channel=replace(s.channel, definition="", type_hash=""))
                for s in coder.encode(window.messages, self._settings.codec)
            ]
            builder = StreamBuilder(self.stream)
            data = b"".join((builder.define([s.channel for s in subframes]), *builder.frame(window, subframes)))
            parts = erasure.split(data)
            # A whole window at once would overflow the receiver's socket.
            fastest = max(BURST_RATE, len(data) / _MAX_SEND_TIME)
            for number, part in enumerate(parts):
                due = max(due, time.monotonic() - _BURST_TIME) + len(part) / min(self._pace.rate or fastest, fastest)
                if self._given_up.wait(due - time.monotonic()):
                    return
                self._publish(Part(self.stream, sequence, len(data), number, len(parts), has_latched, part))
