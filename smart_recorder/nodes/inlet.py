"""Finds topics as they appear, and takes their messages."""

import logging
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from smart_recorder.nodes.topic_feed import TopicFeed
from smart_recorder.words import Message

log = logging.getLogger(__name__)

_DISCOVERY_PERIOD = 0.1
_RECHECK_PERIOD = 1.0  # catches a publisher that was replaced between two counts
_LINGER = 10.0  # a subscription outlives its publishers, to catch the first message after a restart


class Inlet:
    def __init__(self, node: Node, wanted: Callable[[str], bool], ignore: Callable[[Any], bool] | None = None) -> None:
        """A topic is left out if `ignore` holds for the endpoint info of each of its publishers."""
        self._ignore = ignore
        self._ignored: dict[str, int] = {}
        self.warnings: dict[str, str] = {}
        self._node, self._wanted = node, wanted
        self._feeds: dict[str, TopicFeed] = {}
        self._checked: dict[str, tuple[int, float]] = {}
        self._discovered = 0.0
        self._warned: set[str] = set()

    def has_publisher(self, topic: str) -> bool:
        return self._checked.get(topic, (0, 0))[0] > 0

    def ignored(self, topic: str) -> int:
        """How many of the topic's publishers are ignored. Their messages arrive all the same."""
        return self._ignored.get(topic, 0)

    def drain(self) -> tuple[list[list[Message]], dict[str, int]]:
        """A batch for each topic that has new messages, and how many of each were lost on the way."""
        batches = []
        for topic, feed in list(self._feeds.items()):
            if batch := feed.take():
                # What is kept of a latched topic depends on how many publishers it has at this very message.
                if (feed.channel.latched_publishers or self._ignore) and self._node.count_publishers(
                    topic
                ) != self._checked.get(topic, (0, 0))[0]:
                    self._check(topic)
                    batch = [message._replace(channel=feed.channel) for message in batch]
                batches.append(batch)
        lost = {}
        if time.monotonic() - self._discovered >= _DISCOVERY_PERIOD:
            self._discover()
            for topic, feed in self._feeds.items():
                if feed.lost:
                    lost[topic], feed.lost = feed.lost, 0
        return batches, lost

    def _discover(self) -> None:
        now = self._discovered = time.monotonic()
        topics = {topic for topic, _ in self._node.get_topic_names_and_types()}
        for topic in self._checked.keys() - topics:
            del self._checked[topic]
            self.warnings.pop(topic, None)
        for topic in topics:
            if topic not in self._checked and not self._wanted(topic):
                self._checked[topic] = -1, 0.0
            count, checked_at = self._checked.get(topic, (0, 0.0))
            if count < 0:
                continue
            feed = self._feeds.get(topic)
            is_due = now - checked_at > _RECHECK_PERIOD or (feed is not None and feed.suspects_loss)
            if is_due or self._node.count_publishers(topic) != count:
                self._check(topic)

    def _check(self, topic: str) -> None:
        publishers = self._node.get_publishers_info_by_topic(topic)
        self._checked[topic] = len(publishers), time.monotonic()
        self.warnings.pop(topic, None)
        if self._ignore:
            if any("UNKNOWN" in publisher.node_name for publisher in publishers):  # its name follows in a moment
                self._checked[topic] = len(publishers), time.monotonic() - _RECHECK_PERIOD
            self._ignored[topic] = sum(map(self._ignore, publishers))
            publishers = [publisher for publisher in publishers if not self._ignore(publisher)]
            if self._ignored[topic] and not publishers and topic in self._feeds:
                self._feeds.pop(topic).close()
        types = sorted({publisher.topic_type for publisher in publishers})
        feed = self._feeds.get(topic)
        if feed and feed.channel.type not in types and (types or time.monotonic() - feed.published_at > _LINGER):
            self._feeds.pop(topic).close()
            feed = None
        for type_name in () if feed else types:
            try:
                feed = self._feeds[topic] = TopicFeed(self._node, topic, type_name)
                break
            except ImportError as error:
                problem = f"{topic} is left out: {error}"
        if feed:
            problem = f"{topic} has the types {' and '.join(types)}; only {feed.channel.type} is taken" * (
                len(types) > 1
            )
            try:
                feed.follow([publisher for publisher in publishers if publisher.topic_type == feed.channel.type])
            except RuntimeError as error:  # DDS refuses a second type for a topic that this process uses itself
                problem = (
                    f"{topic} is left out: cannot subscribe to it as {feed.channel.type}: {str(error).split(',')[0]}"
                )
                self._feeds.pop(topic).close()
        if types and problem:
            self.warnings[topic] = problem
            if problem not in self._warned:
                self._warned.add(problem)
                log.warning(problem)
