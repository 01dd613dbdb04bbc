"""Finds topics as they appear, and takes their messages."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel
from smart_recorder.nodes.context import close_before_node
from smart_recorder.nodes.receiver import Receiver
from smart_recorder.nodes.topic_subscription import TopicSubscription
from smart_recorder.recorder.arrivals import Intake

log = logging.getLogger(__name__)

_DISCOVERY_PERIOD = 0.05  # the least time between two looks at a graph that keeps changing
_RECHECK_PERIOD = 1.0  # catches a publisher that was replaced between two counts
_UNWANTED = -1  # in place of a count of publishers
_KEEP_AFTER_PUBLISHERS = 10.0  # a subscription outlives its publishers, to catch the first message after a restart


class Subscriptions:
    def __init__(self, node: Node, wanted: Callable[[str], bool], ignore: Callable[[Any], bool] | None = None) -> None:
        """A topic is left out if `ignore` holds for the endpoint info of each of its publishers."""
        self._ignore = ignore
        self._ignored: dict[str, int] = {}
        self.warnings: dict[str, str] = {}
        self._node, self._wanted = node, wanted
        self._by_topic: dict[str, TopicSubscription] = {}
        self._counts: dict[str, int] = {}
        self._receiver = Receiver(node)
        close_before_node(self._receiver.close)
        self._discovered, self._recheck_at, self._has_graph_changed = 0.0, math.inf, True
        self._warned: set[str] = set()

    @property
    def channels(self) -> list[Channel]:
        return [subscription.channel for subscription in self._by_topic.values()]

    def has_publisher(self, topic: str) -> bool:
        return self._counts.get(topic, 0) > 0

    def ignored(self, topic: str) -> int:
        """How many of the topic's publishers are ignored. Their messages arrive all the same."""
        return self._ignored.get(topic, 0)

    def wait(self, seconds: float) -> bool:
        """Returns early, with True, if there is reason to drain now."""
        if (pause := self._discovered + _DISCOVERY_PERIOD - time.monotonic()) > 0:
            return self._receiver.wait(min(seconds, pause)).should_take
        if not self._has_graph_changed:
            wake = self._receiver.wait(seconds, for_graph=True)
            self._has_graph_changed = wake.has_graph_changed
            return any(wake)
        return True

    def drain(self) -> Intake:
        """Takes the new messages, and then follows any change of the graph."""
        intake = self._receiver.take()
        if batch := Batch.of(intake.messages):
            intake = intake._replace(messages=Batch(list(map(self._present, batch.channels)), batch.blocks, batch.rows))
        now = time.monotonic()
        if self._has_graph_changed or now >= self._recheck_at:
            self._discover(now)
        return intake

    def _present(self, channel: Channel) -> Channel:
        """The publishers at this very message decide what is kept of a latched topic, and what is an echo."""
        if (channel.latched_publishers or self._ignore) and self._has_changed(channel.topic):
            self._check(channel.topic)
            subscription = self._by_topic.get(channel.topic)
            if subscription and subscription.channel.type == channel.type:
                return subscription.channel
        return channel

    def _discover(self, now: float) -> None:
        """After a change it looks at once where a count of publishers differs, and at every topic a moment later."""
        is_recheck = now >= self._recheck_at
        self._discovered = now
        if is_recheck:
            self._recheck_at = math.inf
        topics = {topic for topic, _ in self._node.get_topic_names_and_types()}
        for topic in self._counts.keys() - topics:
            del self._counts[topic]
            self.warnings.pop(topic, None)
        for topic in topics:
            if topic not in self._counts and not self._wanted(topic):
                self._counts[topic] = _UNWANTED
            if self._counts.get(topic) != _UNWANTED and (is_recheck or self._has_changed(topic)):
                self._check(topic)
        if self._has_graph_changed or not all(subscription.is_settled for subscription in self._by_topic.values()):
            self._recheck_at = min(self._recheck_at, now + _RECHECK_PERIOD)
        self._has_graph_changed = False

    def _has_changed(self, topic: str) -> bool:
        return bool(self._node.count_publishers(topic) != self._counts.get(topic, 0))

    def _check(self, topic: str) -> None:
        publishers = self._node.get_publishers_info_by_topic(topic)
        self._counts[topic] = len(publishers)
        if self._ignore:
            if any("UNKNOWN" in publisher.node_name for publisher in publishers):  # its name follows in a moment
                self._recheck_at = 0.0
            self._ignored[topic] = sum(map(self._ignore, publishers))
            publishers = [publisher for publisher in publishers if not self._ignore(publisher)]
        self.warnings.pop(topic, None)
        if problem := self._follow(topic, publishers):
            self.warnings[topic] = problem
            if problem not in self._warned:
                self._warned.add(problem)
                log.warning(problem)

    def _follow(self, topic: str, publishers: list[Any]) -> str:
        """Keeps the topic's subscription fit for its publishers. Returns what is wrong, if anything is."""
        types, problem = sorted({publisher.topic_type for publisher in publishers}), ""
        subscription = self._by_topic.get(topic)
        is_replaced = bool(types or self.ignored(topic))
        if (
            subscription
            and subscription.channel.type not in types
            and (
                is_replaced or time.monotonic() - (subscription.unpublished_since or math.inf) > _KEEP_AFTER_PUBLISHERS
            )
        ):
            self._by_topic.pop(topic).close()
        for type_name in types:
            try:
                if topic not in self._by_topic:
                    self._by_topic[topic] = TopicSubscription(self._receiver, topic, type_name)
            except ImportError as error:
                problem = f"{topic} is left out: {error}"
        if not (subscription := self._by_topic.get(topic)):
            return problem
        taken = subscription.channel.type
        try:
            subscription.follow([publisher for publisher in publishers if publisher.topic_type == taken])
        except RuntimeError as error:  # DDS refuses a second type for a topic that this process uses itself
            self._by_topic.pop(topic).close()
            return f"{topic} is left out: cannot subscribe to it as {taken}: {str(error).split(',')[0]}"
        return f"{topic} has the types {' and '.join(types)}; only {taken} is taken" if len(types) > 1 else ""
