"""The link's sender. It is a process apart from the recorder, so that no link can hold up the recording."""

import array
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from smart_recorder.config.schema import Config
from smart_recorder.core.model import Message
from smart_recorder.core.topics import HYPERFRAMES_TOPIC, LINK_STATUS_TOPIC, NAMESPACE, PAUSE_RULES_TOPIC
from smart_recorder.hyperframe.windows import Windower
from smart_recorder.link.echoes import Echoes
from smart_recorder.link.pace import Report
from smart_recorder.link.sender import Part, Sender
from smart_recorder.msg import Hyperframe
from smart_recorder.nodes.context import own_name, ros_node
from smart_recorder.nodes.presence import is_recorder_present
from smart_recorder.nodes.subscriptions.discovery import Subscriptions
from smart_recorder.nodes.subscriptions.polling import poll, spinning
from smart_recorder.recorder.link_privacy import LinkPrivacy
from smart_recorder.spool.timeline import WallTimeline, read_clocks

log = logging.getLogger(__name__)


def _is_link_receiver(publisher: Any) -> bool:
    return bool(publisher.node_name.startswith("link_receiver") and publisher.node_namespace.endswith(NAMESPACE))


class _LinkSender:
    def __init__(self, node: Node, config: Config) -> None:
        self._settings = settings = config.link
        self._privacy = LinkPrivacy(config)
        self._rules_topic = node.resolve_topic_name(own_name(node, PAUSE_RULES_TOPIC))
        self._publisher = node.create_publisher(Hyperframe, own_name(node, HYPERFRAMES_TOPIC), 200)
        self._sender = Sender(settings, self._publish)
        self._own = [node.resolve_topic_name(own_name(node, name)) for name in (HYPERFRAMES_TOPIC, LINK_STATUS_TOPIC)]
        self.subscriptions = Subscriptions(
            node, lambda topic: self._carries(topic) or self._privacy.watches(topic), ignore=_is_link_receiver
        )
        self._echoes = Echoes()
        self._timeline, self.windower = WallTimeline(), Windower(settings.window)
        self._subscribers = self._dropped = 0
        node.create_subscription(
            DiagnosticStatus, own_name(node, LINK_STATUS_TOPIC), self._on_report, qos_profile_sensor_data
        )

    def drain(self) -> None:
        if not self._sender.thread.is_alive():
            raise RuntimeError("the sending thread has died")
        if (subscribers := self._publisher.get_subscription_count()) > self._subscribers:
            self._sender.refresh_latched()
        self._subscribers = subscribers
        reading = read_clocks()
        by_topic: dict[str, list[Message]] = defaultdict(list)
        watched = self._privacy.condition_topics
        public = self._privacy.filter(self.subscriptions.drain(), reading, self._publisher_counts())
        if self._privacy.condition_topics != watched:
            self.subscriptions.reconsider()
        for message in public.where(lambda channel: self._carries(channel.topic)):
            by_topic[message.channel.topic].append(message)
        fresh = [
            m for topic, batch in by_topic.items() for m in self._echoes.drop(batch, self.subscriptions.ignored(topic))
        ]
        for stretch in self._timeline.stamp(fresh, reading):
            for window in self.windower.add(stretch, reading.steady):
                self._sender.submit(window)

    def report(self) -> None:
        if (dropped := self._sender.dropped) > self._dropped:
            log.warning("the link is too slow: dropped %d windows, %d in all", dropped - self._dropped, dropped)
        self._dropped = dropped

    def close(self) -> None:
        for window in self.windower.flush():
            self._sender.submit(window)
        self._sender.close(2)

    def _publisher_counts(self) -> dict[str, int]:
        """A recorder on this host counts before DDS has found it, so that nothing is sent until it is heard."""
        expected = {self._rules_topic: 1} if is_recorder_present(self._rules_topic) else {}
        return expected | self.subscriptions.publisher_counts

    def _carries(self, topic: str) -> bool:
        return topic not in self._own and self._settings.carries(topic)

    def _publish(self, part: Part) -> None:
        self._publisher.publish(Hyperframe(**part._asdict() | {"data": array.array("B", part.data)}))

    def _on_report(self, status: Any) -> None:
        values = {item.key: item.value for item in status.values}
        if status.hardware_id == str(self._sender.stream):
            self._sender.add_report(
                status.name, Report(float(values["time"]), *(int(values[key]) for key in Report._fields[1:]))
            )


def run(config: Config, ros_arguments: Sequence[str], should_stop: Callable[[], bool]) -> int:
    with ros_node("link_sender", ros_arguments) as (node, executor):
        sender = _LinkSender(node, config)
        with spinning(executor):
            wait, period = sender.subscriptions.wait, sender.windower.period
            poll(wait=wait, drain=sender.drain, report=sender.report, until=should_stop, period=lambda: period)
        sender.close()
    return 0
