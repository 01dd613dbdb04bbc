"""Proves that two recordings hold the same messages at the same times."""

import itertools
from collections.abc import Iterable, Iterator
from operator import attrgetter

import numpy as np

from smart_recorder.bags.storage import Storage
from smart_recorder.checks.channels import description_difference
from smart_recorder.checks.verdict import Verdict
from smart_recorder.core.model import Message


def compare_messages(a: Storage, b: Storage) -> Verdict:
    """Topics count too, even those without a message."""
    count, difference = first_difference(a.messages(), b.messages())
    in_a, in_b = ({channel.topic for channel in source.counts} for source in (a, b))
    if not difference and in_a != in_b:
        topic = min(in_a ^ in_b)
        difference = f"{topic}: only {'A' if topic in in_a else 'B'} has this topic, which has no messages"
    difference = difference or description_difference(a.counts, b.counts)
    return Verdict(count, difference, [] if count else ["there are no messages to compare"])


def _canonical(messages: Iterable[Message]) -> Iterator[Message]:
    """Formats differ in how they order different topics at one time."""
    for _, moment in itertools.groupby(messages, attrgetter("time")):
        yield from sorted(moment, key=lambda message: message.channel.topic)


def first_difference(a: Iterable[Message], b: Iterable[Message]) -> tuple[int, str]:
    """How many messages agree, and what follows them; that is empty if nothing does."""
    count = 0
    for left, right in itertools.zip_longest(_canonical(a), _canonical(b)):
        keys = [(message.time, message.channel.topic) if message else None for message in (left, right)]
        if keys[0] != keys[1]:
            (time, topic), side = min((key, side) for key, side in zip(keys, "AB", strict=True) if key)
            return count, f"{topic} at {time}: only {side} has this message"
        assert left and right
        place = f"{left.channel.topic} at {left.time}"
        if left.channel.canonical_type != right.channel.canonical_type:
            return count, f"{place}: the type is {left.channel.type} in A and {right.channel.type} in B"
        if left.data != right.data:
            shared = min(len(left.data), len(right.data))
            unequal = np.frombuffer(left.data, np.uint8, shared) != np.frombuffer(right.data, np.uint8, shared)
            position = int(unequal.argmax()) if unequal.any() else shared
            return (
                count,
                f"{place}: the bytes differ from byte {position} ({len(left.data)} in A, {len(right.data)} in B)",
            )
        count += 1
    return count, ""
