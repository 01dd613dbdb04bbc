"""Finds topics as they appear, and takes their messages."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel
from smart_recorder.core.topics import HEARTBEAT_TOPICS, NAMESPACE, is_own
from smart_recorder.nodes.context import close_before_node, without_remaps
from smart_recorder.nodes.subscriptions.missing_definitions import MissingDefinitions, version_of
from smart_recorder.nodes.subscriptions.receiver import Receiver
from smart_recorder.nodes.subscriptions.topic import TopicSubscription, type_hash_of
from smart_recorder.recorder.arrivals import Intake

log = logging.getLogger(__name__)

_DISCOVERY_PERIOD = 0.05  # the least time between two looks at a graph that keeps changing
_RECHECK_PERIOD = 1.0  # catches a publisher that was replaced between two counts
_UNWANTED = -1  # in place of a count of publishers
_KEEP_AFTER_PUBLISHERS = 10.0  # a subscription outlives its publishers, to catch the first message after a restart
# A node sends these while it is made, so every command that someone runs would count as a loss.
_SENT_BY_EVERY_NODE = "/parameter_events", "/rosout"


class Subscriptions:
    def __init__(
        self,
        node: Node,
        wanted: Callable[[str], bool],
        ignore: Callable[[Any], bool] | None = None,
        *,
        counts_missed_starts: bool = True,
    ) -> None:
        """A topic is left out if `ignore` holds for the endpoint info of each of its publishers.

        With `counts_missed_starts`, what a new publisher sent before we matched is reported as lost, a little later.
        """
        node = without_remaps(node)
        self._ignore = ignore
        self._counts_missed_starts = counts_missed_starts
        self._ignored: dict[str, int] = {}
        self._problems: dict[str, str] = {}
        self._missing = MissingDefinitions(node)
        self._node, self._wanted = node, wanted
        self._by_topic: dict[str, TopicSubscription] = {}
        self._counts: dict[str, int] = {}
        self._receiver = Receiver(node)
        close_before_node(self._receiver.close)
        self._discovered, self._recheck_at, self._has_graph_changed = 0.0, math.inf, True
        self._listening_since = time.monotonic()
        self._warned: set[str] = set()
        self._heartbeats: set[str] = set()

    @property
    def channels(self) -> list[Channel]:
        """Those with a definition, since a bag keeps the first form of a channel that it is given."""
        return [subscription.channel for subscription in self._by_topic.values() if not subscription.why_undefined]

    @property
    def warnings(self) -> dict[str, str]:
        """What is wrong, by topic."""
        found = dict(self._problems)
        for topic, problem in self._missing.problems():
            found[topic] = f"{found[topic]}; {problem}" if topic in found else problem
        return found

    @property
    def is_empty(self) -> bool:
        return not self._by_topic

    def stop_waiting(self) -> None:
        """Makes the next drains give up the messages that wait for their definition."""
        self._missing.stop_waiting()

    @property
    def publisher_counts(self) -> dict[str, int]:
        return {topic: count for topic, count in self._counts.items() if count > 0}

    @property
    def published_topics(self) -> set[str]:
        return set(self.publisher_counts)

    def reconsider(self) -> None:
        """For when other topics are wanted than before. The subscriptions that are still wanted go on untouched."""
        for topic in self._counts.keys() | self._by_topic.keys():
            if not self._wanted(topic):
                self._counts[topic] = _UNWANTED
                self._problems.pop(topic, None)
                self._heartbeats.discard(topic)
                if topic in self._by_topic:
                    self._close(topic)
            elif self._counts.get(topic) == _UNWANTED:
                del self._counts[topic]
                self._listening_since = time.monotonic()
        self._has_graph_changed = True
        self._discover(time.monotonic())

    def has_publisher(self, topic: str) -> bool:
        return self._counts.get(topic, 0) > 0

    def ignored(self, topic: str) -> int:
        """How many of the topic's publishers are ignored. Their messages arrive all the same."""
        return self._ignored.get(topic, 0)

    def are_heartbeats(self, batch: Batch) -> bool:
        """Whether it holds nothing but the status messages of our own nodes."""
        return all(channel.topic in self._heartbeats for channel in batch.channels)

    def wait(self, seconds: float, *, for_news: bool = False) -> bool:
        """Returns early, with True, if there is reason to drain now. News is any message but a heartbeat."""
        if self._missing.waiting_topics():
            wake = self._receiver.wait(min(seconds, _DISCOVERY_PERIOD), for_graph=not self._has_graph_changed)
            self._has_graph_changed |= wake.has_graph_changed
            return True
        if (pause := self._discovered + _DISCOVERY_PERIOD - time.monotonic()) > 0:
            return self._receiver.wait(min(seconds, pause), for_any_message=for_news).should_take
        if not self._has_graph_changed:
            wake = self._receiver.wait(seconds, for_any_message=for_news, for_graph=True)
            self._has_graph_changed = wake.has_graph_changed
            return any(wake)
        return True

    def drain(self) -> Intake:
        """Takes the new messages, and then follows any change of the graph."""
        for topic in self._missing.waiting_topics():  # the names of its publishers' nodes come late
            self._check(topic)
        self._missing.ask()
        intake = self._receiver.take()
        if batch := Batch.of(intake.messages):
            intake = intake._replace(messages=Batch(list(map(self._present, batch.channels)), batch.blocks, batch.rows))
        intake = self._missing.hold(intake)
        now = time.monotonic()
        if self._has_graph_changed or now >= self._recheck_at:
            self._discover(now)
        for problem in (*self._problems.values(), *(problem for _, problem in self._missing.problems())):
            if problem not in self._warned:
                self._warned.add(problem)
                log.warning(problem)
        return intake

    def _present(self, channel: Channel) -> Channel:
        """The publishers at this very message decide what is kept of a latched topic, and what is an echo."""
        if (channel.latched_publishers or self._ignore) and self._has_changed(channel.topic):
            self._check(channel.topic)
            subscription = self._by_topic.get(channel.topic)
            if subscription and version_of(subscription.channel) == version_of(channel):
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
            self._problems.pop(topic, None)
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
        self._problems.pop(topic, None)
        if problem := self._follow(topic, publishers):
            self._problems[topic] = problem
        self._heartbeats.discard(topic)
        if topic in self._by_topic and is_own(topic, *HEARTBEAT_TOPICS):
            if all(publisher.node_namespace.endswith(NAMESPACE) for publisher in publishers):
                self._heartbeats.add(topic)
            self._receiver.set_heartbeat(topic, topic in self._heartbeats)

    def _follow(self, topic: str, publishers: list[Any]) -> str:
        """Keeps the topic's subscription fit for its publishers. Returns what is wrong, if anything is."""
        types, problem = sorted({publisher.topic_type for publisher in publishers}), ""
        previous = self._by_topic.get(topic)
        if previous and self._is_outdated(previous, publishers):
            self._close(topic)
        for publisher in sorted(publishers, key=lambda publisher: publisher.topic_type):
            try:
                if topic not in self._by_topic:
                    self._by_topic[topic] = TopicSubscription(self._receiver, topic, publisher)
            except ImportError as error:
                problem = f"{topic} is left out: {error}"
        if not (subscription := self._by_topic.get(topic)):
            return problem
        taken, type_hash = version_of(subscription.channel)
        if previous and previous.channel.type == taken and previous.channel.type_hash != type_hash:
            self._missing.note_new_version(subscription.channel)
        publishers = [publisher for publisher in publishers if publisher.topic_type == taken]
        try:
            subscription.follow(publishers)
        except RuntimeError as error:  # DDS refuses a second type for a topic that this process uses itself
            self._close(topic)
            return f"{topic} is left out: cannot subscribe to it as {taken}: {str(error).split(',')[0]}"
        is_bookkeeping = topic in _SENT_BY_EVERY_NODE or f"{NAMESPACE}/" in topic
        if self._counts_missed_starts and not is_bookkeeping:
            subscription.note_new_publishers(publishers, time.monotonic() - self._listening_since)
        self._missing.follow(subscription, publishers)
        if len(types) > 1:
            return f"{topic} has the types {' and '.join(types)}; only {taken} is taken"
        if len(set(map(type_hash_of, publishers)) - {""}) > 1:
            return f"{topic} has publishers with different versions of {taken}; its definition fits only one of them"
        for other in self._by_topic.values() if subscription.clashes_with_installed else ():
            if other.channel.type == taken and not other.clashes_with_installed:
                return f"{topic} may lose messages: {other.channel.topic} has another version of {taken}"
        return ""

    def _is_outdated(self, subscription: TopicSubscription, publishers: list[Any]) -> bool:
        type_name, type_hash = version_of(subscription.channel)
        hashes = {type_hash_of(publisher) for publisher in publishers if publisher.topic_type == type_name}
        if hashes:
            return hashes.isdisjoint({type_hash, ""}) and bool(type_hash or subscription.why_undefined)
        if publishers or self.ignored(subscription.channel.topic):
            return True
        return time.monotonic() - (subscription.unpublished_since or math.inf) > _KEEP_AFTER_PUBLISHERS

    def _close(self, topic: str) -> None:
        self._missing.forget(topic)
        self._by_topic.pop(topic).close()
