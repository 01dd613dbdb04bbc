"""Publishes the health of the whole recorder, as RecorderStatus and on /diagnostics."""

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from smart_recorder import msg
from smart_recorder.core.topics import STATS_TOPIC, STATUS_TOPIC, TRIGGER_STATUS_TOPIC
from smart_recorder.nodes import conversions
from smart_recorder.restorer.health import Report, State, assess
from smart_recorder.restorer.snapshot import Snapshot

_PERIOD = 1.0


class StatusPublisher:
    """It keeps time by the monotonic clock, since a ROS timer stops with a paused simulation."""

    def __init__(self, node: Node, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot
        self._status = node.create_publisher(msg.RecorderStatus, STATUS_TOPIC, 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.create_subscription(msg.RecorderStats, STATS_TOPIC, self._on_stats, 10)
        node.create_subscription(DiagnosticStatus, TRIGGER_STATUS_TOPIC, self._on_trigger_status, 10)
        self._started = self._due = time.monotonic()
        self._recorder: Report | None = None
        self._triggers: dict[str, Report] = {}
        self._topics: list[Any] = []
        self._override: tuple[State, str] | None = None
        self._published: State | None = None

    def override(self, state: State, message: str) -> None:
        self._override = state, message
        self.publish_if_due()

    def publish_if_due(self) -> None:
        """Once a second, and at once when the state changes."""
        now, snapshot = time.monotonic(), self._snapshot()
        state, message = self._override or assess(
            now=now,
            started=self._started,
            recorder=self._recorder,
            triggers=list(self._triggers.values()),
            restorer=snapshot,
        )
        if now < self._due and state == self._published:
            return
        if now >= self._due:
            self._due = max(self._due + _PERIOD, now + _PERIOD / 2)
        self._published = state
        status = msg.RecorderStatus(
            header=conversions.header(snapshot.now()),
            state=int(state),
            message=message,
            run=snapshot.run,
            pre_roll=snapshot.pre_roll,
            pending_clips=snapshot.pending_clips,
            spool_bytes=snapshot.spool_bytes,
            topics=self._topics,
        )
        self._status.publish(status)
        self._diagnostics.publish(DiagnosticArray(header=status.header, status=[_diagnosis(state, status)]))

    def _on_stats(self, stats: Any) -> None:
        self._recorder = Report(time.monotonic(), stats.error, tuple(stats.warnings))
        self._topics = stats.topics

    def _on_trigger_status(self, status: Any) -> None:
        faults, notes = (tuple(item.value for item in status.values if item.key == key) for key in ("fault", "note"))
        self._triggers[status.name] = Report(time.monotonic(), f"no word from the node {status.name}", faults, notes)
        if status.level == DiagnosticStatus.STALE:
            del self._triggers[status.name]


def _diagnosis(state: State, status: Any) -> DiagnosticStatus:
    is_well = state == State.RECORDING and not status.message
    level = (
        DiagnosticStatus.ERROR if state == State.FAILED else DiagnosticStatus.OK if is_well else DiagnosticStatus.WARN
    )
    values = {
        "state": state.name.lower(),
        "pre_roll": f"{status.pre_roll:.1f}",
        "pending_clips": str(status.pending_clips),
    }
    for t in status.topics:
        values[t.topic] = (
            f"received {t.received}, written {t.written}, dropped {t.dropped}, queued {t.queued}, lost {t.lost}"
        )
    return DiagnosticStatus(
        level=level,
        name="smart_recorder",
        message=status.message or values["state"],
        values=[KeyValue(key=key, value=value) for key, value in values.items()],
    )
