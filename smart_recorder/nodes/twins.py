"""Listens to the vehicle's other trigger nodes, so that an event is published by only one."""

import contextlib
import time

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from smart_recorder import msg
from smart_recorder.clips.events import event_from_interval
from smart_recorder.core.model import RELIABLE, VOLATILE, Channel, Event, Message
from smart_recorder.core.topics import EVENT_DETAILS_TOPIC, TRIGGER_STATUS_TOPIC
from smart_recorder.nodes.context import close_before_node, own_name
from smart_recorder.nodes.subscriptions.receiver import Receiver, type_support
from smart_recorder.recorder.twins import Host, Twins

_HOST_KEY = "host"
_INTRODUCTIONS = 5.0  # seconds after its start, by which a node has heard those that were there before
_DEPTH = 1000


class TwinListener:
    def __init__(self, node: Node, tag: str, *, use_sim_time: bool) -> None:
        self.twins = Twins(time.time_ns(), f"{tag} {node.get_name()}")
        self._node = node
        self._use_sim_time = use_sim_time
        self._started = time.monotonic()
        self._status_topic = own_name(node, TRIGGER_STATUS_TOPIC)
        self._receiver = Receiver(node)
        close_before_node(self._receiver.close)
        kinds = {self._status_topic: DiagnosticStatus, own_name(node, EVENT_DETAILS_TOPIC): msg.EventDetails}
        for topic, kind in kinds.items():
            self._receiver.set_channel(Channel(topic, kind.__name__))
            self._receiver.subscribe(topic, type_support(kind), reliability=RELIABLE, durability=VOLATILE, depth=_DEPTH)

    @property
    def introduction(self) -> KeyValue:
        """It goes into the node's status."""
        return KeyValue(key=_HOST_KEY, value=self.twins.host.to_text())

    def listen(self) -> None:
        for message in self._receiver.take().messages:
            with contextlib.suppress(Exception):  # anyone may publish there, and rclpy's class of error varies
                self._hear(message)

    def take_due(self, *, is_last: bool) -> list[Event]:
        self.listen()
        now = time.monotonic()
        unheard = 0
        if now - self._started < _INTRODUCTIONS:
            unheard = max(0, self._node.count_publishers(self._status_topic) - self.twins.host_count)
        return self.twins.take_due(now, unheard=unheard, is_last=is_last)

    def _hear(self, message: Message) -> None:
        if message.channel.topic != self._status_topic:
            event = event_from_interval(deserialize_message(message.data, msg.EventDetails).interval)
            self.twins.hear_event(event, 0 if self._use_sim_time else message.time - message.publish_time)
            return
        for item in deserialize_message(message.data, DiagnosticStatus).values:
            if item.key == _HOST_KEY and (host := Host.from_text(item.value)):
                self.twins.hear_host(host, time.monotonic())
