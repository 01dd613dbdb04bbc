"""Keeps the first messages of a topic waiting until its publisher has given their definition."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from rclpy.node import Node

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER
from smart_recorder.nodes.subscriptions.topic import TopicSubscription, type_hash_of
from smart_recorder.nodes.subscriptions.type_descriptions import TypeDescriptions, TypeVersion, service_of
from smart_recorder.recorder.arrivals import Intake

# The recorder's time line waits too, so that the messages keep their times. These bound what it holds in memory.
_LONGEST_WAIT = 3.0
_MOST_HELD_BYTES = 128_000_000
_NOTICE_TIME = 3.0  # for a passing problem to reach the status and the spool


def version_of(channel: Channel) -> TypeVersion:
    return TypeVersion(channel.type, channel.type_hash)


def _without(batch: Batch, topics: set[str]) -> Batch:
    """As in any intake, each channel that remains has a message."""
    rows = batch.where(lambda channel: channel.topic not in topics).rows.copy()
    numbers, rows["channel"] = np.unique(rows["channel"], return_inverse=True)
    return Batch([batch.channels[number] for number in numbers.tolist()], batch.blocks, rows)


@dataclass
class _Undefined:
    subscription: TopicSubscription
    deadline: float
    services: set[str] = field(default_factory=set)
    has_passed_messages: bool = False


class MissingDefinitions:
    """If none comes in time, the messages go on without it, and the publishers are still asked."""

    def __init__(self, node: Node) -> None:
        self._descriptions = TypeDescriptions(node)
        self._undefined: dict[str, _Undefined] = {}
        self._held: dict[str, list[Message]] = {}
        self._held_bytes = 0
        self._notices: dict[str, tuple[str, float]] = {}
        self._lasting: dict[str, str] = {}
        self._may_wait = True

    def follow(self, subscription: TopicSubscription, publishers: list[Any]) -> None:
        """Takes the endpoint infos of the topic's present publishers."""
        if not subscription.why_undefined:
            return
        topic, type_hash = subscription.channel.topic, subscription.channel.type_hash
        deadline = time.monotonic() + _LONGEST_WAIT if type_hash else 0.0
        entry = self._undefined.setdefault(topic, _Undefined(subscription, deadline))
        if type_hash:
            entry.services = {service_of(item) for item in publishers if type_hash_of(item) == type_hash} - {""}

    def forget(self, topic: str) -> None:
        """For a subscription that is closed. The next `hold` gives up its messages."""
        if (entry := self._undefined.pop(topic, None)) and topic in self._held:
            self._notice(topic, self._describe(entry))
        self._lasting.pop(topic, None)

    def note_new_version(self, channel: Channel) -> None:
        text = f"{channel.topic} changed to another version of {channel.type}; a bag file keeps only one definition"
        self._notice(channel.topic, text)

    def stop_waiting(self) -> None:
        self._may_wait = False

    def waiting_topics(self) -> list[str]:
        return [topic for topic, entry in self._undefined.items() if self._is_waiting(entry)]

    def problems(self) -> Iterator[tuple[str, str]]:
        """Topics, each with a sentence."""
        for topic, entry in self._undefined.items():
            if not self._is_waiting(entry):
                yield topic, self._describe(entry)
        yield from self._lasting.items()
        yield from ((topic, text) for topic, (text, until) in self._notices.items() if time.monotonic() < until)

    def ask(self) -> None:
        """Gives the subscriptions the definitions that have come."""
        wanted: dict[TypeVersion, set[str]] = defaultdict(set)
        for entry in self._undefined.values():
            wanted[version_of(entry.subscription.channel)] |= entry.services
        self._descriptions.ask(wanted)
        for topic, entry in list(self._undefined.items()):
            if definition := self._descriptions.definitions.get(version_of(entry.subscription.channel)):
                del self._undefined[topic]
                entry.subscription.define(definition)
                if entry.has_passed_messages:
                    self._note_late_definition(entry.subscription.channel)

    def hold(self, intake: Intake) -> Intake:
        """Takes out the messages that have to wait, and puts in those that have waited."""
        if not self._undefined and not self._held:
            return intake
        if self._held_bytes > _MOST_HELD_BYTES:
            for topic in self._held.keys() & self._undefined.keys():
                self._undefined[topic].deadline = 0.0
        waiting, batch = set(self.waiting_topics()), Batch.of(intake.messages)
        for message in batch.where(lambda channel: channel.topic in waiting):
            self._held.setdefault(message.channel.topic, []).append(message)
        self._held_bytes += batch.size
        batch = _without(batch, waiting)
        for topic in self._held.keys() - waiting:
            batch = Batch.join(map(self._with_definition, self._held.pop(topic)), batch)
        if not self._held:
            self._held_bytes = 0
        for channel, _, _ in batch.totals():
            if entry := self._undefined.get(channel.topic):
                entry.has_passed_messages = True
        oldest = min((messages[0].time for messages in self._held.values()), default=FOREVER)
        return intake._replace(messages=batch, waiting_since=oldest)

    def _is_waiting(self, entry: _Undefined) -> bool:
        return self._may_wait and time.monotonic() < entry.deadline

    def _with_definition(self, message: Message) -> Message:
        if definition := self._descriptions.definitions.get(version_of(message.channel)):
            channel = replace(message.channel, definition=definition, definition_encoding="ros2msg")
            return message._replace(channel=channel)
        return message

    def _describe(self, entry: _Undefined) -> str:
        channel = entry.subscription.channel
        if not channel.type_hash:
            cause = "nodes describe their types only from ROS 2 Iron on"
        elif failure := self._descriptions.failures.get(version_of(channel)):
            cause = f"its publisher's description is of no use: {failure}"
        else:
            cause = "no publisher has answered on its get_type_description service"
        return f"{channel.topic} is taken without a definition: {entry.subscription.why_undefined}, and {cause}"

    def _note_late_definition(self, channel: Channel) -> None:
        text = f"the first messages of {channel.topic} were taken without a definition, which came late"
        if channel.latched_publishers:  # such a message may go into every later clip
            self._lasting[channel.topic] = text
        else:
            self._notice(channel.topic, text)

    def _notice(self, topic: str, text: str) -> None:
        self._notices[topic] = text, time.monotonic() + _NOTICE_TIME
