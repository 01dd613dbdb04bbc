"""Publishes the health of the whole recorder, as RecorderStatus and on /diagnostics."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from smart_recorder import msg
from smart_recorder.core.computers import computer_of, is_tag, token_in, token_of
from smart_recorder.core.model import RELIABLE, TRANSIENT_LOCAL, VOLATILE, Channel
from smart_recorder.core.topics import (
    COMPUTERS_TOPIC,
    DIAGNOSTICS_TOPIC,
    PAUSES_TOPIC,
    STATS_TOPIC,
    STATUS_TOPIC,
    TRIGGER_STATUS_TOPIC,
)
from smart_recorder.core.units import SECOND
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import close_before_node, own_name
from smart_recorder.nodes.subscriptions.receiver import Receiver, type_support
from smart_recorder.restorer.status.figures import RecorderStats, measure_figures
from smart_recorder.restorer.status.health import RECORDER_LIMIT, Report, assess
from smart_recorder.restorer.status.peers import Peers
from smart_recorder.restorer.status.snapshot import Snapshot
from smart_recorder.runs.health import State

log = logging.getLogger(__name__)

_PERIOD = 1.0
_STATS_LATENESS = 0.03
_STARTUP_PERIOD = 0.1
_DEPTH = 100


def diagnostic_name(node: Node) -> str:
    """All the robots in a domain share /diagnostics, so the name includes the namespace."""
    return str(node.get_namespace()).lstrip("/")


class StatusPublisher:
    """It keeps time by the monotonic clock, since a ROS timer stops with a paused simulation."""

    def __init__(self, node: Node, snapshot: Callable[[], Snapshot], vehicle_name: str, tag: str) -> None:
        self.peers = Peers(vehicle_name)
        self._tag = tag
        self._snapshot = snapshot
        self._name, self._hardware_id = diagnostic_name(node), vehicle_name or socket.gethostname()
        self._status = node.create_publisher(msg.RecorderStatus, own_name(node, STATUS_TOPIC), 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, 10)
        self._roster = node.create_publisher(DiagnosticStatus, own_name(node, COMPUTERS_TOPIC), conversions.latched())
        self._listed: dict[str, str] = {}
        self._publish_roster(time.monotonic())
        self._status_topic = own_name(node, STATUS_TOPIC)
        self._reports = Receiver(node)  # a spin of rclpy's executor for each would cost more than all the rest
        close_before_node(self._reports.close)
        self._handlers: dict[str, tuple[Any, Callable[[Any, float], None]]] = {
            own_name(node, STATS_TOPIC): (msg.RecorderStats, self._on_stats),
            own_name(node, PAUSES_TOPIC): (DiagnosticStatus, self._on_pauses),
            own_name(node, TRIGGER_STATUS_TOPIC): (DiagnosticStatus, self._on_trigger_status),
            self._status_topic: (msg.RecorderStatus, self._on_peer_status),
            own_name(node, COMPUTERS_TOPIC): (DiagnosticStatus, self._on_roster),
        }
        for topic, (kind, _) in self._handlers.items():
            self._reports.set_channel(Channel(topic, kind.__name__))
            durability = TRANSIENT_LOCAL if topic.endswith(COMPUTERS_TOPIC) else VOLATILE
            self._reports.subscribe(
                topic, type_support(kind), reliability=RELIABLE, durability=durability, depth=_DEPTH
            )
        self._started = self._due = time.monotonic()
        self._recorder: Report | None = None
        self._stats = RecorderStats()
        self._pauses: tuple[str, ...] = ()
        self._triggers: dict[tuple[str, str], Report] = {}
        self._override: tuple[State, str] | None = None
        self._published: State | None = None
        self.health = State.STOPPED, ""  # the latest, for any thread
        self.was_published = threading.Event()

    @property
    def time_left(self) -> float:
        """Until `publish_if_due` must be called again."""
        now = time.monotonic()
        if self._recorder and self._published in (State.RECORDING, State.DEGRADED):
            return max(0.0, min(self._due, self._recorder.time + RECORDER_LIMIT) - now)
        return max(0.0, min(self._due - now, _STARTUP_PERIOD))

    def override(self, state: State, message: str) -> None:
        self._override = state, message
        self.publish_if_due()

    def publish_if_due(self) -> None:
        """Once a second, and at once when the state changes."""
        self._take_reports()
        now, snapshot = time.monotonic(), self._snapshot()
        self._publish_roster(now)
        silent = [f"no word from the computer {computer_of(tag)}" for tag in self.peers.silent(now)]
        state, message = self._override or assess(
            now=now,
            started=self._started,
            recorder=self._recorder._replace(notes=(*self._pauses, *silent)) if self._recorder else None,
            triggers=[report for (tag, _), report in self._triggers.items() if tag not in self.peers.ever_heard],
            restorer=snapshot,
        )
        self.health = state, message
        if now >= self._due or state != self._published:
            # Following just behind the recorder's stats gives the freshest counts.
            behind = (now - self._recorder.time - _STATS_LATENESS) % _PERIOD if self._recorder else 0
            self._published, self._due = state, now + _PERIOD - (behind if behind < _PERIOD / 2 else behind - _PERIOD)
            self._publish(state, message, snapshot)
            self.was_published.set()

    def _publish_roster(self, now: float) -> None:
        listed = dict.fromkeys([self._tag, *self.peers.live(now)], "live")
        listed |= dict.fromkeys(self.peers.silent(now), "silent")
        if listed != self._listed:
            self._listed = listed
            values = [KeyValue(key=tag, value=state) for tag, state in listed.items()]
            self._roster.publish(DiagnosticStatus(name=self.peers.vehicle, hardware_id=self._tag, values=values))

    def _publish(self, state: State, message: str, snapshot: Snapshot) -> None:
        status = msg.RecorderStatus(
            header=conversions.header(snapshot.now(), self._tag),
            state=int(state),
            message=message,
            run=snapshot.run,
            pre_roll=snapshot.pre_roll,
            pending_clips=snapshot.pending_clips,
            spool_bytes=snapshot.spool_bytes,
            topics=self._stats.topics,
        )
        self._status.publish(status)
        diagnosis = DiagnosticStatus(
            level=_level(state, message),
            name=self._name,
            message=message or state.name.lower(),
            hardware_id=self._hardware_id,
            values=_values(state, snapshot, self._stats, self._pauses, computer_of(self._tag)),
        )
        self._diagnostics.publish(DiagnosticArray(header=status.header, status=[diagnosis]))

    def _take_reports(self) -> None:
        for message in self._reports.take().messages:
            if message.channel.topic == self._status_topic and token_in(message.data) == token_of(self._tag):
                continue
            age = min(max(0.0, (time.time_ns() - message.time) / SECOND), _PERIOD)  # the wall clock may have stepped
            kind, handle = self._handlers[message.channel.topic]
            try:
                report = deserialize_message(message.data, kind)
            except Exception:  # its class depends on the release of rclpy
                log.warning("ignored a message on %s that is no %s", message.channel.topic, kind.__name__)
            else:
                handle(report, time.monotonic() - age)

    def _on_stats(self, stats: Any, arrival: float) -> None:
        if stats.header.frame_id == self._tag:
            self._stats = RecorderStats(stats.queued_bytes, stats.topics)
            self._recorder = Report(arrival, stats.error, tuple(stats.warnings))

    def _on_pauses(self, pauses: Any, _arrival: float) -> None:
        if pauses.hardware_id == self._tag:
            self._pauses = tuple(pause.value for pause in pauses.values)

    def _on_roster(self, roster: Any, _arrival: float) -> None:
        self.peers.vehicle_of[roster.hardware_id] = roster.name

    def _on_peer_status(self, status: Any, arrival: float) -> None:
        if is_tag(status.header.frame_id):
            self.peers.hear(status.header.frame_id, arrival, status.state)

    def _on_trigger_status(self, status: Any, arrival: float) -> None:
        faults, notes = (tuple(item.value for item in status.values if item.key == key) for key in ("fault", "note"))
        sender = status.hardware_id, status.name
        self._triggers[sender] = Report(arrival, f"no word from the node {status.name}", faults, notes)
        if status.level == DiagnosticStatus.STALE:
            del self._triggers[sender]


def _level(state: State, message: str) -> Any:
    if state == State.FAILED:
        return DiagnosticStatus.ERROR
    return DiagnosticStatus.OK if state.is_running and not state.needs_attention(message) else DiagnosticStatus.WARN


def _values(
    state: State, snapshot: Snapshot, stats: RecorderStats, pauses: tuple[str, ...], computer: str
) -> list[KeyValue]:
    values = {"state": state.name.lower(), "computer": computer, **measure_figures(snapshot, stats)}
    if snapshot.upload:
        values["upload_error"] = snapshot.upload.error
    if pauses:
        values["paused"] = "; ".join(pauses)
    for t in stats.topics:
        values[t.topic] = (
            f"received {t.received}, written {t.written}, dropped {t.dropped}, queued {t.queued}, lost {t.lost}"
        )
    return [KeyValue(key=key, value=str(value)) for key, value in values.items()]
