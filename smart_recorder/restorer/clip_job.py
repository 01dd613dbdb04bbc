"""Writes one clip from the spool, a hyperframe at a time, so that the restorer can do other work in between."""

import shutil
from collections.abc import Generator, Sequence
from pathlib import Path

from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.clips.plan import ClipPlan
from smart_recorder.clips.writer import ClipWriter, describe_shortfall
from smart_recorder.config.schema import Output
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.records import RecordType
from smart_recorder.spool.index import Segment, Spool

_GAP = SECOND // 1000


def write_clip(
    draft: Path, plan: ClipPlan, spool: Spool, run: str, evictions: Sequence[tuple[int, int, str]], output: Output
) -> Generator[None, None, bool]:
    """Returns whether the clip is complete. Closing the generator early removes the draft."""
    segments = spool.of_run(run)
    frames = [
        (segment, frame)
        for segment in segments
        if segment.overlaps(plan.begin, plan.end)
        for frame in segment.frames
        if frame.start + frame.offset <= plan.end and plan.begin <= frame.end + frame.offset
    ]
    notes = sorted(
        {f"{cause} removed part of the span" for b, e, cause in evictions if b <= plan.end and plan.begin <= e}
    )
    covered, begin, end = None, plan.end + 1, plan.end
    if frames:
        first, last = frames[0][1], frames[-1][1]
        begin, end = max(plan.begin, first.start + first.offset), min(plan.end, last.end + last.offset)
        covered = begin - first.offset, end - last.offset
    notes += describe_shortfall(plan, begin, end)

    writer = ClipWriter(draft, draft.name, plan, output)
    try:
        store = _latched_before(begin, spool.with_latched_cache(run))
        writer.carry(store.copies(covered[0] if covered else plan.events[0].begin))
        reached = begin
        for segment, frame in frames:
            if not segment.path.exists():  # spool.max_size took it meanwhile
                notes.append(f"{segment.path.name} left the spool before it was copied")
                continue
            if frame.indexed and frame.start + frame.offset - reached > _GAP:
                notes.append(
                    f"{(frame.start + frame.offset - reached) / SECOND:.3f} s are missing before {frame.start}"
                )
            reached = frame.end + frame.offset
            known = len(segment.damage)
            for message in segment.read(frame):
                if plan.begin <= message.time + frame.offset <= plan.end:
                    writer.write(message)
            notes += [f"{segment.path.name}, byte {d.position}: {d.cause}" for d in segment.damage[known:]]
            yield
        losses = [
            record.body["topics"]
            for segment in segments
            for record in segment.records_of(RecordType.LOSSES)
            if record.body["begin"] <= plan.end and plan.begin <= record.body["end"]
        ]
        notes = list(dict.fromkeys(notes))
        return writer.finish(covered=covered, cut_short=end < plan.end, notes=notes, losses=losses)
    except BaseException:
        writer.abort()
        shutil.rmtree(draft, ignore_errors=True)
        raise


def _latched_before(time: int, history: Sequence[Segment]) -> LatchedStore:
    store = LatchedStore()
    for segment in history:
        for frame in segment.frames:
            if frame.start + frame.offset < time:
                for message in segment.read(frame, is_carried):
                    if message.time + frame.offset < time:
                        store.add(message)
    return store
