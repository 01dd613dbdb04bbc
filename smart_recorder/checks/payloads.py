"""Compares what two recorders took from the same topics. They start, stop and stamp at different times."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage
from smart_recorder.checks import alignment
from smart_recorder.checks.alignment import Series
from smart_recorder.checks.channels import description_difference, lossy_differences
from smart_recorder.checks.verdict import Verdict
from smart_recorder.clips.losses import ANY_LARGE_TOPIC
from smart_recorder.config.schema import Topics
from smart_recorder.core.batch import Batch
from smart_recorder.core.formatting import counted
from smart_recorder.core.ledger import Ledger
from smart_recorder.core.model import Channel
from smart_recorder.core.spans import Spans
from smart_recorder.core.topics import matches
from smart_recorder.core.typical_size import TypicalSize
from smart_recorder.core.units import SECOND
from smart_recorder.runs.layout import CONTINUOUS
from smart_recorder.sources.coverage import held_spans
from smart_recorder.sources.recorded import clip_manifests
from smart_recorder.sources.run_folder import RunFolder

# How long after its start a recorder may still be finding a topic, and how long before its end it may let go of one.
_FINDING, _LEAVING = 2 * SECOND, SECOND // 2
_EDGE = SECOND // 10  # this near an end of the common span, receive times cannot say whether a message is inside
_RECORDERS_TOPICS = (
    "*/smart_recorder/*",
    "/events/write_split",
    "/events/read_split",
    "/events/rosbag2_messages_lost",
    "/parameter_events",
)
_MAX_SHIFTS = 50_000  # the median of so many is that of all
_LOG_TOPIC = "/rosout"
_NOTHING = Series(*(np.zeros(0, np.int64) for _ in Series._fields))


class _Recording(NamedTuple):
    """One bag, or a topic that a bag holds only in part. A run folder has several bags."""

    series: dict[str, Callable[[], Series]]  # only one topic need be in memory
    start: int
    end: int
    is_continuous: bool
    apart: frozenset[str] = frozenset()  # the topics that are left out, or are recordings of their own
    only: str = ""
    is_sampled: bool = False
    shift: int = 0  # which is added to the times of the series

    def of(self, topic: str) -> Series:
        series = self.series[topic]() if topic in self.series else _NOTHING
        return series._replace(times=series.times + self.shift)

    def shifted(self, shift: int) -> "_Recording":
        return self._replace(shift=shift, start=self.start + shift, end=self.end + shift)

    def speaks_for(self, topic: str) -> bool:
        return topic == self.only if self.only else topic not in self.apart

    def split(self, held: Mapping[str, Spans]) -> Iterator["_Recording"]:
        """Into the topics that it holds throughout, each span of each other topic, and that topic's samples."""
        yield self._replace(series={t: s for t, s in self.series.items() if t not in held}, apart=frozenset(held))
        for topic, spans in held.items():
            for begin, end in spans:
                part = partial(self._part, topic, Spans([(begin, end)]))
                yield _Recording({topic: part}, max(begin, self.start), min(end, self.end), False, only=topic)
            if len((samples := partial(self._part, topic, spans.gaps()))().times):
                yield _Recording({topic: samples}, self.start, self.end, False, only=topic, is_sampled=True)

    def _part(self, topic: str, spans: Spans) -> Series:
        series = self.of(topic)
        is_inside = spans.holds(series.times)
        return Series(*(column[is_inside] for column in series))

    def must_have(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (self.start + _FINDING <= times) & (times <= self.end - _LEAVING) & (not self.is_sampled)


class _Side:
    """A or B, and which of its messages have found a partner."""

    def __init__(self, name: str, source: Storage) -> None:
        self.name = name
        self.large: set[str] = set()
        self.foreign_diagnostics = False
        self.recordings: list[_Recording] = []
        for bag in source.parts if isinstance(source, RunFolder) else [source]:
            held = held_spans(bag)
            self.recordings += self._digest(bag).split({} if ANY_LARGE_TOPIC in held else held)
        self.totals: Counter[str] = Counter()
        for recording in self.recordings:
            self.totals.update({topic: len(recording.of(topic).times) for topic in recording.series})
        for continuous in (recording for recording in self.recordings if recording.is_continuous):
            self.large |= self.totals.keys() - continuous.series.keys()  # whatever the config called large
        self._paired: dict[tuple[int, str], NDArray[np.bool_]] = {}

    def mark_paired(self, number: int, topic: str, paired: NDArray[np.bool_]) -> None:
        self._paired[number, topic] = self._paired.get((number, topic), False) | paired

    def unpaired(self) -> Counter[str]:
        counts = self.totals.copy()
        for (_, topic), paired in self._paired.items():
            counts[topic] -= int(paired.sum())
        return +counts

    def _digest(self, source: Storage) -> _Recording:
        ledger = Ledger(len(Series._fields))
        seen: dict[str, str] = {}  # each topic's type
        sizes: dict[str, TypicalSize] = {}  # of those that began as large
        clip = next((manifest for manifest in clip_manifests(source) if manifest.video_lead_ins), None)
        copies = clip.header_copies() if clip else Counter()
        for read in source.batches():
            batch = read[_is_original(read, copies)] if +copies else read
            for topic, members in batch.by_topic():
                if topic not in seen:
                    first = batch[int(members[0])]
                    seen[topic] = first.channel.type
                    if Topics().is_large(topic, first.channel.type, len(first.data)):
                        sizes[topic] = TypicalSize()
                for size in batch.rows["size"][members].tolist() if topic in sizes else ():
                    sizes[topic].add(size)
                if topic == "/diagnostics" and any(b"smart_recorder" not in data for data in batch[members].payloads()):
                    self.foreign_diagnostics = True
            ledger.add(batch, batch.times, _digests(batch), batch.rows["size"])
        self.large |= {topic for topic, size in sizes.items() if Topics().is_large(topic, seen[topic], size.value)}

        def load(topic: str) -> Series:
            return Series(*ledger.columns(topic))

        series: dict[str, Callable[[], Series]] = {topic: partial(load, topic) for topic in seen}
        start, end = source.span
        start = max(start, clip.begin) if clip else start  # only video reaches further back
        return _Recording(series, start, end, source.path.name == CONTINUOUS)


def _is_original(batch: Batch, copies: Counter[tuple[str, int]]) -> NDArray[np.bool_]:
    """Counts off the copies of codec headers, whose originals may be from before the other recording."""
    is_original = np.ones(len(batch), np.bool_)
    for position, (channel, time, _) in enumerate(batch.sizes()):
        if copies[channel.topic, time] > 0:
            copies[channel.topic, time] -= 1
            is_original[position] = False
    return is_original


def _digests(batch: Batch) -> NDArray[np.int64]:
    """They hold only within this process, whose hash of bytes is SipHash."""
    sizes = batch.rows["size"]
    padded_sizes = (sizes + -sizes % 4).tolist()  # DDS may or may not have added this padding
    padded = map(bytes.ljust, batch.payloads(), padded_sizes, itertools.repeat(b"\0"))
    is_exact = batch.mask(lambda channel: channel.serialization != "cdr")
    digests: NDArray[np.int64] = np.fromiter(map(hash, padded), np.int64, len(batch)) ^ (sizes * is_exact)
    return digests


def compare_payloads(a: Storage, b: Storage) -> Verdict:
    """A run folder's bags are compared one by one."""
    if difference := description_difference(a.counts, b.counts):
        return Verdict(difference=difference)
    return _Comparison(a, b).run()


def _clock_shift(a: _Recording, b: _Recording) -> int:
    """What to add to B's times to get A's."""
    topics, shifts = a.series.keys() & b.series.keys(), [_NOTHING.times]
    step = 1 + sum(len(a.of(topic).times) for topic in topics) // _MAX_SHIFTS
    shifts += (np.sort(alignment.unique_shifts(a.of(topic), b.of(topic)))[::step].copy() for topic in topics)
    every = np.sort(np.concatenate(shifts))
    return int(every[len(every) // 2]) if len(every) > 2 else 0


class _Comparison:
    def __init__(self, a: Storage, b: Storage) -> None:
        self._a, self._b = self._sides = _Side("A", a), _Side("B", b)
        channels: list[Channel] = [*a.counts, *b.counts]
        self._shared = {c.topic for c in channels if len(c.qos) > 1}  # each recorder interleaves publishers its own way
        self._static_tf = {c.topic for c in channels if c.is_static_tf}
        self._latched = {c.topic for c in channels if c.latched_publishers} | self._static_tf
        self._volatile = {c.topic for c in channels if c.qos or c.serialization == "protobuf"} - self._latched
        self._pairs: Counter[str] = Counter()
        self._differences: list[tuple[int, str]] = []
        self._unknowns: dict[str, str] = {}
        self._lossy = lossy_differences(a.counts, b.counts)

    def run(self) -> Verdict:
        incomparable = {name for topic, lossy, _ in self._lossy for name in (topic, lossy.source)}
        topics = sorted((self._a.totals.keys() | self._b.totals.keys()) - incomparable)
        ignored = list(filter(self._is_ignored, topics))
        for (in_a, a), (in_b, b) in itertools.product(enumerate(self._a.recordings), enumerate(self._b.recordings)):
            b = b.shifted(_clock_shift(a, b))
            if max(a.start, b.start) > min(a.end, b.end):
                continue
            for topic in sorted((a.series.keys() | b.series.keys()).difference(ignored, incomparable)):
                if not (a.speaks_for(topic) and b.speaks_for(topic)):
                    continue
                is_large = topic in self._a.large or topic in self._b.large
                if is_large and any(bag.is_continuous and topic not in bag.series for bag in (a, b)):
                    continue
                paired = self._compare_topic(topic, a, b)
                self._a.mark_paired(in_a, topic, paired[0])
                self._b.mark_paired(in_b, topic, paired[1])
                self._pairs[topic] += int(paired[0].sum())

        verdict = Verdict(self._pairs.total(), min(self._differences, default=(0, ""))[1])
        if not any(count for topic, count in self._pairs.items() if topic not in self._latched) and (
            not verdict.count or set(topics).difference(ignored, self._latched)
        ):
            verdict.unknowns.append("the recordings have too few messages in common")
        else:
            verdict.unknowns += [f"{topic}: {reason}" for topic, reason in sorted(self._unknowns.items())]
        verdict.unknowns += [f"in {side}, {lossy.describe()}" for _, lossy, side in self._lossy]
        verdict.left_out = [f"{topic}, which the recorders themselves publish on" for topic in ignored]
        for side in self._sides:
            verdict.left_out += [
                f"{topic}: {counted(count, 'message')} of {side.name}, from when the other was not surely recording it"
                for topic, count in sorted(side.unpaired().items())
                if topic not in ignored and topic not in incomparable
            ]
        verdict.left_out += [
            f"the order on {topic}, which has several publishers"
            for topic in sorted(self._shared)
            if self._pairs[topic]
        ]
        return verdict

    def _is_ignored(self, topic: str) -> bool:
        is_ours = matches(topic, _RECORDERS_TOPICS) or (
            topic == "/diagnostics" and not any(side.foreign_diagnostics for side in self._sides)
        )
        return topic == _LOG_TOPIC or (is_ours and not all(side.totals[topic] for side in self._sides))

    def _compare_topic(self, topic: str, a: _Recording, b: _Recording) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Notes what differs and what cannot be told, and returns which messages of each have a partner."""
        left, right = a.of(topic), b.of(topic)
        required = b.must_have(left.times), a.must_have(right.times)
        if alignment.differ_in_trailing_zeros(left, right):
            self._differ(topic, int(left.times[0]), "payloads differ in their trailing zeros, and not by padding")
        if topic in self._shared or a.is_sampled or b.is_sampled:
            paired = alignment.found_in(left, right, required[0]), alignment.found_in(right, left, required[1])
        else:
            in_a, in_b, length, agreeing = overlap = alignment.align(left, right)
            paired = np.zeros(len(left.times), np.bool_), np.zeros(len(right.times), np.bool_)
            paired[0][in_a : in_a + agreeing] = paired[1][in_b : in_b + agreeing] = True
            if agreeing < length:
                text = f"message {in_a + agreeing} of A differs from message {in_b + agreeing} of B"
                self._differ(topic, int(left.times[in_a + agreeing]), text)
                return paired
            if alignment.has_slipped(left, right, overlap):
                self._unknowns[topic] = "its payloads are all alike, and their times suggest that one side lacks some"
        span = max(a.start, b.start), min(a.end, b.end)
        for name, series, found, needed in zip("AB", (left, right), paired, required, strict=True):
            if (needed & ~found).any():
                self._differ(topic, int(series.times[needed & ~found][0]), f"only {name} has this message")
            elif not (a.is_sampled or b.is_sampled):
                self._judge_unpaired(topic, name, series.times[~found], int(found.sum()), span)
        return paired

    def _judge_unpaired(
        self, topic: str, side: str, times: NDArray[np.int64], pairs: int, span: tuple[int, int]
    ) -> None:
        """These messages come from when the other recorder was starting, stopping or not running."""
        begin, end = span
        earlier = times[times <= end - (_LEAVING if pairs else 0)]
        inside = times[(begin <= times) & (times <= end)]
        well_inside = times[(begin + _EDGE < times) & (times < end - _EDGE)]
        if len(earlier) and not pairs and topic in self._latched:  # DDS gives them to whoever subscribes later
            self._differ(topic, int(earlier[-1]), f"only {side} has this latched message")
        elif len(earlier) and not pairs and topic not in self._volatile:
            self._unknowns[topic] = "none of its messages is in both"
        elif len(earlier) and topic in self._latched and topic in self._shared | self._static_tf:
            self._unknowns[topic] = f"only {side} has {counted(len(earlier), 'latched message')}"
        elif len(inside) > pairs or (len(well_inside) and end - begin < 2 * (_FINDING + _LEAVING)):
            self._unknowns[topic] = f"too little could be compared: {pairs} in both, and {len(inside)} only in {side}"

    def _differ(self, topic: str, time: int, text: str) -> None:
        self._differences.append((time, f"{topic} at {time} on A's clock: {text}"))
