"""For each topic: what was saved, and whether to trust it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage
from smart_recorder.checks.judge import Judgement, judge
from smart_recorder.checks.timing import TopicTimes
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.plan import ClipPlan
from smart_recorder.config.schema import Output
from smart_recorder.core.batch import Batch
from smart_recorder.core.findings import GAP
from smart_recorder.core.spans import Spans
from smart_recorder.core.topics import STATS_TOPIC
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.clocks import Clock
from smart_recorder.offline.estimate import stored_shares
from smart_recorder.runs.layout import RECEIPT_FILE
from smart_recorder.sources.recorded import clip_manifests, decoded, side_file
from smart_recorder.sources.stamps import estimate_clocks


@dataclass
class TopicRow:
    """`seen` is None where the recording does not say. `steps` are percentiles of the stamps' differences."""

    name: str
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


def topic_rows(source: Storage, clips: Sequence[ClipPlan], namespace: str = "") -> tuple[list[TopicRow], Judgement]:
    """The judge reads the same pass over the messages."""
    rows: dict[str, TopicRow] = {}

    def counted_batches() -> Iterator[Batch]:
        for batch in source.batches():
            for channel, count, size in batch.totals():
                row = rows.setdefault(channel.topic, TopicRow(channel.topic))
                row.count += count
                row.kept += size
            yield batch

    judgement = judge(source, counted_batches())
    shares = (
        stored_shares(source, set(rows), Output(), [clip.begin for clip in clips[:4]])
        if not source.stored_bytes
        else {}
    )
    for name, row in rows.items():
        row.stored = source.stored_bytes.get(name, row.kept * shares.get(name, 1))
        row.gaps = [finding.span for finding in judgement.findings if finding.kind == GAP and finding.topic == name]
        _describe_times(row, judgement.times[name], clips)
    _add_counters(source, rows, namespace)
    return sorted(rows.values(), key=lambda row: -(row.seen or row.kept)), judgement


def _describe_times(row: TopicRow, times: TopicTimes, clips: Sequence[ClipPlan]) -> None:
    if row.count > 1 and (period := float(np.median(np.diff(times.times)))):
        row.rate = SECOND / period
    if len(stamps := times.stamps) > 1 and stamps.any():
        steps = np.diff(stamps)[_in_one_stretch(times.stamped_times, clips)]
        row.steps = (np.percentile(steps, (1, 50, 99)) / 1e6).tolist() if len(steps) else []
        row.clock = estimate_clocks(times.stamped_times, stamps)[-1]


def _in_one_stretch(times: NDArray[np.int64], clips: Sequence[ClipPlan]) -> NDArray[np.bool_]:
    """Says of each step whether it stays inside a clip or outside all, since the time between clips is no jitter."""
    spans = Spans((clip.begin, clip.end) for clip in clips)
    stretches = np.searchsorted([edge for begin, end in spans for edge in (begin, end + 1)], times, "right")
    is_inside = stretches % 2 == 1
    is_cut = is_inside.mean() > 0.5
    result: NDArray[np.bool_] = (np.diff(stretches) == 0) & (is_inside[1:] | ~is_cut)
    return result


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
        row = rows.setdefault(name, TopicRow(name))
        row.seen = max(counts["seen"], row.kept) if "seen" in counts else None
        row.dropped, row.lost = counts.get("dropped"), counts.get("lost")
