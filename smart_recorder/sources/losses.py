"""What a source says that it lacks. A clip cut from it lacks the same."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.losses import ANY_LARGE_TOPIC, Loss, spool_losses
from smart_recorder.clips.manifest import Manifest
from smart_recorder.clips.pauses import Pause
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.spans import Spans
from smart_recorder.core.typed_json import from_json
from smart_recorder.core.units import FOREVER
from smart_recorder.runs.layout import RECEIPT_FILE
from smart_recorder.sources.coverage import held_spans
from smart_recorder.sources.recorded import clip_manifests
from smart_recorder.sources.run_folder import RunFolder
from smart_recorder.sources.segments import Segments


def known_losses(source: Storage, held: Mapping[str, Spans], *, with_cuts: bool = True) -> list[Loss]:
    """Pauses, a spool's losses, and what an earlier cut left out, in the source's own times.

    `held` is what `held_spans` says of the topics that matter.
    """
    manifests = clip_manifests(source)
    losses = [pause.as_loss() for manifest in manifests for pause in manifest.pauses]
    if with_cuts:
        losses += _cuts(source, held)
    if with_cuts and not isinstance(source, RunFolder):
        losses += [_before_span(manifest) for manifest in manifests if manifest.video_lead_ins]
    receipt = files.read_object(source.path / RECEIPT_FILE)
    with contextlib.suppress(DamageError):
        losses += map(Pause.as_loss, from_json(list[Pause], receipt.get("pauses", [])))
    if isinstance(source, Segments):
        losses += _of_spool(source)
    return losses


def video_losses(source: Storage, large: Iterable[str] | None = None) -> list[Loss]:
    """Those that can lie between a key frame and a span. Video is kept for longer than large topics in general."""
    held = held_spans(source, (channel.topic for channel in source.counts) if large is None else large)
    losses = [_incomplete_clip(manifest) for manifest in clip_manifests(source) if not manifest.complete]
    if files.read_object(source.path / RECEIPT_FILE).get("damage"):
        losses.append(Loss(-FOREVER, FOREVER, notes=["the source was itself cut from a damaged recording"]))
    return losses + known_losses(source, {topic: spans for topic, spans in held.items() if topic != ANY_LARGE_TOPIC})


def _before_span(clip: Manifest) -> Loss:
    note = "the source is a clip, and holds only video before its own span"
    others = [topic for topic in clip.topics if topic not in clip.video_lead_ins]
    return Loss(-FOREVER, clip.begin - 1, notes=[note], about={note: others})


def _incomplete_clip(manifest: Manifest) -> Loss:
    return Loss(manifest.begin, manifest.end, notes=[f"the source's clip {manifest.name} is not complete"])


def _cuts(source: Storage, held: Mapping[str, Spans]) -> Iterator[Loss]:
    note = "the source had been cut already, and holds no large topics in part of this span"
    clips = held.get(ANY_LARGE_TOPIC)
    if clips is not None:
        # Only a continuous bag shows that the small topics were kept, and which they are.
        is_known = isinstance(source, RunFolder) and source.continuous_topics
        about = {note: [topic for topic, spans in held.items() if list(spans) == list(clips)]} if is_known else {}
        yield from (Loss(begin, end, notes=[note], about=about) for begin, end in clips.gaps())
    for topic, spans in held.items():
        if clips is None or list(spans) != list(clips):
            note = f"the source had been cut already, and lacks messages of {topic} in part of this span"
            yield from (Loss(begin, end, notes=[note], about={note: [topic]}) for begin, end in spans.gaps())


def _of_spool(source: Segments) -> Iterator[Loss]:
    reached = None
    for run in dict.fromkeys(reader.run for reader in source.readers if reader.run and reader.frames):
        segments = [reader for reader in source.readers if reader.run == run]
        frames = [frame for segment in segments for frame in segment.frames]
        if reached is not None:
            yield Loss(reached + 1, frames[0].start - 1, notes=["nothing was recorded between two runs"])
        reached = frames[-1].end
        # A loss is in steady time, which a step of the clock maps to more than one time.
        offsets = {frame.offset for frame in frames}
        for loss in spool_losses(segments):
            yield from (replace(loss, begin=loss.begin - offset, end=loss.end - offset) for offset in offsets)
