"""The link's receiver: republishes the original topics, with their QoS and spacing."""

import heapq
import itertools
import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from smart_recorder.config.schema import Config, Link
from smart_recorder.core.model import BEST_EFFORT, VOLATILE
from smart_recorder.core.topics import HYPERFRAMES_TOPIC, LINK_STATUS_TOPIC
from smart_recorder.core.units import SECOND
from smart_recorder.link.receiver import Receiver
from smart_recorder.link.sender import Part
from smart_recorder.msg import Hyperframe
from smart_recorder.nodes.context import close_before_node, own_name, ros_node
from smart_recorder.nodes.publishers import Publishers
from smart_recorder.nodes.subscriptions.polling import poll, spinning
from smart_recorder.nodes.subscriptions.receiver import Receiver as NativeReceiver
from smart_recorder.nodes.subscriptions.receiver import receiver_of

log = logging.getLogger(__name__)

_DEFAULT_PREFIX = "/link"  # both ends share a ROS domain, so under its own name a command would reach the robot again
_MATCHING_TIME = SECOND // 2  # for subscribers to find a new publisher, and for a sender to learn whose it is
_SILENT = 60 * SECOND
_DEPTH = 20_000
_BATCH_TIME = 0.01


class _LinkReceiver:
    def __init__(self, node: Node, settings: Link, parts: NativeReceiver) -> None:
        self._parts = parts
        self._status = node.create_publisher(DiagnosticStatus, own_name(node, LINK_STATUS_TOPIC), 10)
        self._publishers = Publishers(node, settings.prefix or _DEFAULT_PREFIX)
        self._name = f"link_receiver {secrets.token_hex(4)}"
        self._receivers: dict[int, tuple[Receiver, int]] = {}
        self._missed: dict[int, int] = {}
        self._ready: dict[Any, int] = {}
        self._due: list[tuple[int, int, Any, bytes]] = []
        self._numbers, self._changed, self._is_closed = itertools.count(), threading.Condition(), False
        self._thread = threading.Thread(target=self._publish_all)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        time.sleep(_BATCH_TIME)
        return self._parts.wait(seconds - _BATCH_TIME, for_any_message=True).should_take

    def drain(self) -> None:
        for taken in self._parts.take().messages:
            message, now = deserialize_message(taken.data, Hyperframe), time.monotonic_ns()
            part = Part._make((*(getattr(message, key) for key in Part._fields[:-1]), message.data.tobytes()))
            receiver = self._receivers[part.stream][0] if part.stream in self._receivers else Receiver()
            self._receivers[part.stream] = receiver, now
            for due, original in receiver.add(part, now):
                if publisher := self._publishers.publisher(original.channel):
                    self._schedule(publisher, original.data, max(due, self._ready.get(publisher, now + _MATCHING_TIME)))

    def report(self) -> None:
        now = time.monotonic_ns()
        for stream, (receiver, last_seen) in self._receivers.items():
            if now - last_seen > _SILENT:
                continue
            report = receiver.report(now)
            if missed := report.missed_windows - self._missed.get(stream, 0):
                log.warning("missed %d windows, %d in all", missed, report.missed_windows)
            self._missed[stream] = report.missed_windows
            values = [KeyValue(key=key, value=str(value)) for key, value in report._asdict().items()]
            level = DiagnosticStatus.WARN if missed else DiagnosticStatus.OK
            self._status.publish(DiagnosticStatus(level=level, name=self._name, hardware_id=str(stream), values=values))

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def _schedule(self, publisher: Any, data: bytes, due: int) -> None:
        """A topic keeps its order, and none waits for another."""
        self._ready[publisher] = due
        with self._changed:
            heapq.heappush(self._due, (due, next(self._numbers), publisher, data))
            self._changed.notify()

    def _publish_all(self) -> None:
        while True:
            with self._changed:
                while not self._due or (wait := self._due[0][0] - time.monotonic_ns()) > 0:
                    if self._is_closed and not self._due:
                        return
                    self._changed.wait(wait / SECOND if self._due else None)
                _, _, publisher, data = heapq.heappop(self._due)
            publisher.publish(data)


def run(config: Config, ros_arguments: Sequence[str], should_stop: Callable[[], bool]) -> int:
    with ros_node("link_receiver", ros_arguments) as (node, executor):
        # Best effort, because parity repairs a loss at once, and a repeat would take a round trip or more.
        qos = {"reliability": BEST_EFFORT, "durability": VOLATILE, "depth": _DEPTH}
        parts = receiver_of(node, own_name(node, HYPERFRAMES_TOPIC), Hyperframe, **qos)
        close_before_node(parts.close)
        receiver = _LinkReceiver(node, config.link, parts)
        try:
            with spinning(executor):
                poll(wait=receiver.wait, drain=receiver.drain, report=receiver.report, until=should_stop)
        finally:
            receiver.close()
    return 0
