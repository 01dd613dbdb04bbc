"""For each topic: what was saved, and whether to trust it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from smart_recorder.bags.storage import Storage
from smart_recorder.checks.timing import TopicTimes
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.plan import ClipPlan
from smart_recorder.config.schema import Output, Topics
from smart_recorder.core.topics import NAMESPACE, STATS_TOPIC
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.clocks import Clock, ClockTracker
from smart_recorder.offline.estimate import stored_shares
from smart_recorder.runs.layout import RECEIPT_FILE
from smart_recorder.sources.recorded import clip_manifests, decoded, side_file


@dataclass
class TopicRow:
    """`seen` is None where the recording does not say. `steps` are percentiles of the stamps' differences."""

    name: str
    large: bool
    count: int = 0
    kept: int = 0
    seen: int | None = None
    stored: float = 0
    dropped: int | None = None
    lost: int | None = None
    rate: float | None = None
    gaps: list[tuple[int, int]] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)
    clock: Clock | None = None
    findings: list[str] = field(default_factory=list)

    @property
    def is_housekeeping(self) -> bool:
        return f"{NAMESPACE}/" in self.name or self.name in ("/rosout", "/parameter_events", "/diagnostics")


def topic_rows(source: Storage, clips: Sequence[ClipPlan], namespace: str = "") -> list[TopicRow]:
    rows: dict[str, TopicRow] = {}
    times: dict[str, TopicTimes] = {}
    for message in source.messages():
        if (name := message.channel.topic) not in rows:
            rows[name] = TopicRow(name, Topics().is_large(name, message.channel.canonical_type, len(message.data)))
            times[name] = TopicTimes()
        rows[name].count += 1
        rows[name].kept += len(message.data)
        times[name].add(message)
    shares = (
        stored_shares(source, set(rows), Output(), [clip.begin for clip in clips[:4]])
        if not source.stored_bytes
        else {}
    )
    for name, row in rows.items():
        row.stored = source.stored_bytes.get(name, row.kept * shares.get(name, 1))
        _judge_times(row, times[name], clips)
    _add_counters(source, rows, namespace)
    return sorted(rows.values(), key=lambda row: -(row.seen or row.kept))


def _judge_times(row: TopicRow, times: TopicTimes, clips: Sequence[ClipPlan]) -> None:
    def clip_of(time: int) -> int | None:
        return next((number for number, clip in enumerate(clips) if clip.begin <= time <= clip.end), None)

    # A topic that is kept only around events is not missing between them.
    is_cut = bool(clips) and all(clip_of(int(time)) is not None for time in times.times[1 :: 1 + row.count // 50])
    row.gaps = [gap for gap in times.gaps() if not is_cut or clip_of(gap[0]) == clip_of(gap[1])]
    if row.count > 1 and (period := float(np.median(np.diff(times.times)))):
        row.rate = SECOND / period
    if len(stamps := times.stamps) > 1 and stamps.any():
        steps = np.diff(stamps)[np.diff(times.stamped_times) < (2 * SECOND if is_cut else np.inf)]
        row.steps = (np.percentile(steps, (1, 50, 99)) / 1e6).tolist() if len(steps) else []
        tracker = ClockTracker()
        for time, stamp in zip(times.stamped_times.tolist(), stamps.tolist(), strict=True):
            tracker.add(time, stamp)
        row.clock = tracker.take(final=True)[-1]
    backwards = len(times.backward_stamps())
    backwards_finding = f"stamps that go backwards: {backwards}" if backwards else ""
    row.findings = list(filter(None, [times.clock_finding(), backwards_finding]))


def _add_counters(source: Storage, rows: dict[str, TopicRow], namespace: str) -> None:
    """From a clip's own file, from what post_process noted, or from the last counters of each recorder process."""
    counters: dict[str, Counter[str]] = {}
    if (source.path / CLIP_FILE).exists():
        counters = {
            name: Counter(dropped=t.dropped, lost=t.lost)
            for clip in clip_manifests(source)
            for name, t in clip.topics.items()
        }
    elif receipt := side_file(source, RECEIPT_FILE):
        counters = {name: Counter(seen=size) for name, size in receipt["bytes_seen"].items()}
    else:
        for stats in {stats.session: stats for _, stats in decoded(source, namespace + STATS_TOPIC)}.values():
            for t in stats.topics:
                counters.setdefault(t.topic, Counter()).update(seen=t.received_bytes, dropped=t.dropped, lost=t.lost)
    for name, counts in counters.items():
        row = rows.setdefault(name, TopicRow(name, large=True))
        row.seen = max(counts["seen"], row.kept) if "seen" in counts else None
        row.dropped, row.lost = counts.get("dropped"), counts.get("lost")
