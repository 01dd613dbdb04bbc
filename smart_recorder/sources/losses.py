"""What a source says that it lacks. A clip cut from it lacks the same."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.events import read_events
from smart_recorder.clips.layout import EVENTS_FILE, RECEIPT_FILE
from smart_recorder.clips.losses import Loss, spool_losses
from smart_recorder.clips.manifest import Manifest
from smart_recorder.core import files
from smart_recorder.core.units import FOREVER
from smart_recorder.sources.recorded import clip_manifests
from smart_recorder.sources.run_folder import RunFolder
from smart_recorder.sources.segments import Segments


def known_losses(source: Storage) -> list[Loss]:
    """In the source's own times."""
    manifests = clip_manifests(source)
    losses = [_incomplete_clip(manifest) for manifest in manifests if not manifest.complete]
    if isinstance(source, RunFolder):
        losses += _between((manifest.begin, manifest.end) for manifest in manifests)
    elif (source.path / EVENTS_FILE).is_file():
        losses += _between((event.begin, event.end) for event in read_events(source.path / EVENTS_FILE, lambda _: None))
    if files.read_object(source.path / RECEIPT_FILE).get("damage"):
        losses.append(Loss(-FOREVER, FOREVER, notes=["the source was itself cut from a damaged recording"]))
    if isinstance(source, Segments):
        losses += _of_spool(source)
    return losses


def _incomplete_clip(manifest: Manifest) -> Loss:
    return Loss(manifest.begin, manifest.end, notes=[f"the source's clip {manifest.name} is not complete"])


def _between(spans: Iterable[tuple[int, int]]) -> Iterator[Loss]:
    note = "the source had been cut already, and holds no large topics in part of this span"
    reached = -FOREVER
    for begin, end in [*sorted(spans), (FOREVER, FOREVER)]:
        if begin > reached + 1:
            yield Loss(reached + 1, begin - 1, notes=[note])
        reached = max(reached, end)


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
