"""Finds topics as they appear, and takes their messages."""

import logging
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from smart_recorder.core.model import Channel, Message
from smart_recorder.nodes.topic_subscription import TopicSubscription

log = logging.getLogger(__name__)

_DISCOVERY_PERIOD = 0.1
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
        self._checked: dict[str, tuple[int, float]] = {}
        self._discovered = 0.0
        self._warned: set[str] = set()

    @property
    def channels(self) -> list[Channel]:
        return [subscription.channel for subscription in self._by_topic.values()]

    def has_publisher(self, topic: str) -> bool:
        return self._checked.get(topic, (0, 0))[0] > 0

    def ignored(self, topic: str) -> int:
        """How many of the topic's publishers are ignored. Their messages arrive all the same."""
        return self._ignored.get(topic, 0)

    def drain(self) -> tuple[list[list[Message]], dict[str, int]]:
        """A batch for each topic that has new messages, and how many of each were lost on the way."""
        batches = []
        for topic, subscription in list(self._by_topic.items()):
            if batch := subscription.take():
                # The publishers at this very message decide what is kept of a latched topic, and what is an echo.
                if (subscription.channel.latched_publishers or self._ignore) and self._has_changed(topic):
                    self._check(topic)
                    batch = [message._replace(channel=subscription.channel) for message in batch]
                batches.append(batch)
        lost = {}
        if time.monotonic() - self._discovered >= _DISCOVERY_PERIOD:
            self._discover()
            for topic, subscription in self._by_topic.items():
                if subscription.lost:
                    lost[topic], subscription.lost = subscription.lost, 0
        return batches, lost

    def _discover(self) -> None:
        now = self._discovered = time.monotonic()
        topics = {topic for topic, _ in self._node.get_topic_names_and_types()}
        for topic in self._checked.keys() - topics:
            del self._checked[topic]
            self.warnings.pop(topic, None)
        for topic in topics:
            if topic not in self._checked and not self._wanted(topic):
                self._checked[topic] = _UNWANTED, 0.0
            count, checked_at = self._checked.get(topic, (0, 0.0))
            subscription = self._by_topic.get(topic)
            is_due = now - checked_at > _RECHECK_PERIOD or (subscription is not None and subscription.suspects_loss)
            if count != _UNWANTED and (is_due or self._has_changed(topic)):
                self._check(topic)

    def _has_changed(self, topic: str) -> bool:
        return bool(self._node.count_publishers(topic) != self._checked.get(topic, (0, 0))[0])

    def _check(self, topic: str) -> None:
        publishers = self._node.get_publishers_info_by_topic(topic)
        self._checked[topic] = len(publishers), time.monotonic()
        if self._ignore:
            if any("UNKNOWN" in publisher.node_name for publisher in publishers):  # its name follows in a moment
                self._checked[topic] = len(publishers), time.monotonic() - _RECHECK_PERIOD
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
            and (is_replaced or time.monotonic() - subscription.published_at > _KEEP_AFTER_PUBLISHERS)
        ):
            self._by_topic.pop(topic).close()
        for type_name in types:
            try:
                if topic not in self._by_topic:
                    self._by_topic[topic] = TopicSubscription(self._node, topic, type_name)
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
