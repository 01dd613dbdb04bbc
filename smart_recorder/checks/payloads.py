"""Compares what two recorders took from the same topics. They start, stop and stamp at different times."""

import hashlib
from array import array
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.layout import CONTINUOUS
from smart_recorder.config.schema import Topics
from smart_recorder.core.topics import matches
from smart_recorder.core.units import SECOND
from smart_recorder.sources.run_folder import RunFolder

# How far into the common span a recorder may still be finding a topic, and how early it may have let go of one.
_FINDING, _LEAVING = 2 * SECOND, SECOND // 2
_OF_THE_RECORDERS = "/smart_recorder/*", "/events/*", "/rosout", "/parameter_events", "/diagnostics"
_ALIGNMENTS = 8


class _Topic(NamedTuple):
    times: NDArray[np.int64]
    digests: NDArray[np.int64]
    is_shared: bool  # between publishers, whose messages each recorder may interleave in its own way
    is_large: bool


class _Recording(NamedTuple):
    topics: dict[str, _Topic]
    start: int
    end: int
    is_continuous: bool


def _digest(source: Storage) -> _Recording:
    times: dict[str, array[int]] = defaultdict(lambda: array("q"))
    digests: dict[str, bytearray] = defaultdict(bytearray)
    large = {}
    for channel, time, data, *_ in source.messages():
        if channel.topic not in large:
            large[channel.topic] = Topics().is_large(channel.topic, channel.type, len(data))
        digest = hashlib.sha256(data)
        digest.update(bytes(-len(data) % 4))  # DDS may or may not have added this padding
        times[channel.topic].append(time)
        digests[channel.topic] += digest.digest()[:8]
    shared = {channel.topic for channel in source.counts if len(channel.qos) > 1}
    topics = {
        name: _Topic(
            np.array(times[name], np.int64), np.frombuffer(digests[name], np.int64), name in shared, large[name]
        )
        for name in times
    }
    return _Recording(topics, *source.span, source.path.name == CONTINUOUS)


def compare_payloads(a: Storage, b: Storage) -> tuple[int, str]:
    """How many messages agree, and the first difference. A run folder's bags are compared one by one."""
    parts_a, parts_b = (list(map(_digest, s.parts if isinstance(s, RunFolder) else [s])) for s in (a, b))
    total = 0
    for left in parts_a:
        for right in parts_b:
            count, difference = _compare(left, right)
            total += count
            if difference:
                return total, difference
    return total, "" if total else "the recordings have no message in common"


def _clock_shift(a: _Recording, b: _Recording) -> int:
    """What to add to B's times to get A's, judged from the payloads that each has once."""
    shifts = []
    for name in a.topics.keys() & b.topics.keys():
        singles = []
        for topic in (a.topics[name], b.topics[name]):
            digests, first, counts = np.unique(topic.digests, return_index=True, return_counts=True)
            singles.append((digests[counts == 1], topic.times[first[counts == 1]]))
        _, in_a, in_b = np.intersect1d(singles[0][0], singles[1][0], assume_unique=True, return_indices=True)
        shifts.append(singles[0][1][in_a] - singles[1][1][in_b])
    every = np.sort(np.concatenate([np.zeros(0, np.int64), *shifts]))
    return int(every[len(every) // 2]) if len(every) > 2 else 0


def _compare(a: _Recording, b: _Recording) -> tuple[int, str]:
    shift = _clock_shift(a, b)
    begin, end = max(a.start, b.start + shift), min(a.end, b.end + shift)
    nothing = _Topic(np.zeros(0, np.int64), np.zeros(0, np.int64), False, False)
    total, differences = 0, []
    for name in sorted(a.topics.keys() | b.topics.keys()) if begin <= end else ():
        left, right = a.topics.get(name, nothing), b.topics.get(name, nothing)
        not_kept = (a.is_continuous and left is nothing and right.is_large) or (
            b.is_continuous and right is nothing and left.is_large
        )
        if not_kept or (
            matches(name, _OF_THE_RECORDERS) and (left is nothing or right is nothing or name == "/rosout")
        ):
            continue
        right = right._replace(times=right.times + shift)
        margins = (
            (0, 0) if (left is nothing or right is nothing) and end - begin < 2 * _FINDING else (_FINDING, _LEAVING)
        )
        count, difference = _compare_topic(left, right, begin + margins[0], end - margins[1])
        total += count
        if difference:
            time, text = difference
            differences.append((time, f"{name} at {time} on A's clock: {text}"))
    return total, min(differences)[1] if differences else ""


def _compare_topic(a: _Topic, b: _Topic, begin: int, end: int) -> tuple[int, tuple[int, str] | None]:
    """Between `begin` and `end`, each must have all that the other has."""
    if a.is_shared or b.is_shared:
        matched = _found_in(a, b, begin, end), _found_in(b, a, begin, end)
    else:
        in_a, in_b, length, agreeing = _align(a, b)
        if agreeing < length:
            return agreeing, (
                int(a.times[in_a + agreeing]),
                f"message {in_a + agreeing} of A differs from message {in_b + agreeing} of B",
            )
        matched = np.zeros(len(a.times), np.bool_), np.zeros(len(b.times), np.bool_)
        matched[0][in_a : in_a + length] = matched[1][in_b : in_b + length] = True
    alone = [
        (int(time), f"only {side} has this message")
        for topic, found, side in zip((a, b), matched, "AB", strict=True)
        for time in topic.times[~found & (begin <= topic.times) & (topic.times <= end)][:1]
    ]
    return int(matched[0].sum()), min(alone, default=None)


def _found_in(topic: _Topic, other: _Topic, begin: int, end: int) -> NDArray[np.bool_]:
    """Each of the other's messages stands for one at most, and those in the span have the first claim."""
    left, found = Counter(other.digests.tolist()), np.zeros(len(topic.times), np.bool_)
    for number in np.argsort((topic.times < begin) | (end < topic.times), kind="stable").tolist():
        digest = int(topic.digests[number])
        found[number] = left[digest] > 0
        left[digest] -= 1
    return found


def _align(a: _Topic, b: _Topic) -> tuple[int, int, int, int]:
    """Where the overlap starts in each, its length, and how much of it agrees. One's first message is in the other."""
    if not len(a.times) or not len(b.times):
        return 0, 0, 0, 0

    def nearest(head: _Topic, other: _Topic, places: NDArray[np.intp], count: int) -> list[int]:
        return [
            int(place)
            for place in places[np.argsort(np.abs(other.times[places] - head.times[0]), kind="stable")[:count]]
        ]

    starts = [(place, 0) for place in nearest(b, a, np.flatnonzero(a.digests == b.digests[0]), _ALIGNMENTS)]
    starts += [(0, place) for place in nearest(a, b, np.flatnonzero(b.digests == a.digests[0]), _ALIGNMENTS)]
    if not starts and max(a.times[0], b.times[0]) <= min(a.times[-1], b.times[-1]):  # they overlap, but start unlike
        starts = [(nearest(b, a, np.arange(len(a.times)), 1)[0], nearest(a, b, np.arange(len(b.times)), 1)[0])]
    best = 0, 0, 0, 0
    for in_a, in_b in starts:
        length = min(len(a.digests) - in_a, len(b.digests) - in_b)
        unequal = a.digests[in_a : in_a + length] != b.digests[in_b : in_b + length]
        agreeing = int(unequal.argmax()) if unequal.any() else length
        if agreeing > best[3] or not best[2]:
            best = in_a, in_b, length, agreeing
    return best
