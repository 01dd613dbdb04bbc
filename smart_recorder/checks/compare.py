"""Proves that two recordings hold the same messages at the same times."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.batching import whole_moments
from smart_recorder.bags.storage import Storage
from smart_recorder.checks.channels import description_difference
from smart_recorder.checks.verdict import Verdict
from smart_recorder.core.batch import EMPTY, Batch
from smart_recorder.core.model import Message


def compare_messages(a: Storage, b: Storage) -> Verdict:
    """Topics count too, even those without a message."""
    count, difference = 0, ""
    for left, right in _side_by_side(_in_topic_order(a), _in_topic_order(b)):
        agreeing, difference = (len(left), "") if _are_same(left, right) else first_difference(left, right)
        count += agreeing
        if difference:
            break
    in_a, in_b = ({channel.topic for channel in source.counts} for source in (a, b))
    if not difference and in_a != in_b:
        topic = min(in_a ^ in_b)
        difference = f"{topic}: only {'A' if topic in in_a else 'B'} has this topic, which has no messages"
    difference = difference or description_difference(a.counts, b.counts)
    return Verdict(count, difference, [] if count else ["there are no messages to compare"])


def _in_topic_order(source: Storage) -> Iterator[Batch]:
    """Formats differ in how they order different topics at one time."""
    for batch in whole_moments(source.batches()):
        ranks = np.unique([channel.topic for channel in batch.channels], return_inverse=True)[1]
        has_ties = (batch.times[1:] == batch.times[:-1]).any()
        yield batch[np.lexsort((ranks[batch.rows["channel"]], batch.times))] if has_ties else batch


def _side_by_side(a: Iterator[Batch], b: Iterator[Batch]) -> Iterator[tuple[Batch, Batch]]:
    """Pairs of one length. If a side ends early, the last pair has what follows on the other."""
    left = right = EMPTY
    while True:
        left, right = left or next(a, EMPTY), right or next(b, EMPTY)
        if not (count := min(len(left), len(right))):
            yield left, right
            return
        yield left[:count], right[:count]
        left, right = left[count:], right[count:]


def _are_same(left: Batch, right: Batch) -> bool:
    numbers: dict[tuple[str, str], int] = {}

    def kinds(batch: Batch) -> NDArray[np.int64]:
        own = [numbers.setdefault((c.topic, c.canonical_type), len(numbers)) for c in batch.channels]
        return np.array(own, np.int64).take(batch.rows["channel"])

    has_same_heads = np.array_equal(left.times, right.times) and np.array_equal(kinds(left), kinds(right))
    return has_same_heads and left.payloads() == right.payloads()


def first_difference(a: Iterable[Message], b: Iterable[Message]) -> tuple[int, str]:
    """How many messages agree, and what follows them; that is empty if nothing does."""
    count = 0
    for left, right in itertools.zip_longest(a, b):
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
