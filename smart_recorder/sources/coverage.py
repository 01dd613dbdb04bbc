"""Which topics a source that was cut holds only in part, and when it holds them."""

import contextlib
from collections.abc import Iterable

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.events import read_events
from smart_recorder.clips.losses import ANY_LARGE_TOPIC
from smart_recorder.clips.manifest import KeptSpan, Manifest, Span
from smart_recorder.clips.plan import SteadyEvent, plan_clips
from smart_recorder.clips.sampling import sampled_topics
from smart_recorder.clips.selection import asked_spans
from smart_recorder.core.errors import DamageError
from smart_recorder.core.spans import Spans
from smart_recorder.core.typed_json import from_json
from smart_recorder.core.units import FOREVER
from smart_recorder.messages.video.lossy import lossy_topics
from smart_recorder.runs.layout import CONTINUOUS, EVENTS_FILE, RECEIPT_FILE
from smart_recorder.sources.recorded import clip_manifests, side_file
from smart_recorder.sources.run_folder import RunFolder


def held_spans(source: Storage, large: Iterable[str] = ()) -> dict[str, Spans]:
    """For each such topic, the spans in which all its messages were to be kept. Outside them, it has at most samples.

    ANY_LARGE_TOPIC stands for those that may be gone without trace. A merged bag does not say which of its
    topics were cut, so those in `large` are taken to be.
    """
    manifests = clip_manifests(source)
    images_of = {topic: lossy.source for topic, lossy in lossy_topics(source.counts).items()}  # which events ask for
    limited = {topic for m in manifests for topic in (*m.left_out, *m.kept_spans, *m.video_lead_ins)}
    if isinstance(source, RunFolder):
        spoken = {channel.topic for channel, count in source.counts.items() if count}
        topics = {*spoken, *limited, *sampled_topics(source.path / CONTINUOUS)} - source.continuous_topics
        topics.add(ANY_LARGE_TOPIC)
        held = {topic: _in_clips(manifests, topic, images_of.get(topic)) for topic in topics}
        since = _shortened_to(source)
        if spans := source.continuous_spans or (None if since is None else [(since, FOREVER)]):
            held |= {t: Spans([*_in_clips(manifests, t), *spans]) for t in source.continuous_topics}
        return held
    if manifests:
        return {topic: _in_clips(manifests, topic) for topic in limited}
    if (source.path / EVENTS_FILE).is_file():
        plans = plan_clips(map(SteadyEvent, read_events(source.path / EVENTS_FILE, lambda _: None)))
        events = [steady for plan in plans for steady in plan.steady_events]
        cut = {*large, *sampled_topics(source.path)}
        held = {topic: asked_spans(events, images_of.get(topic, topic)) for topic in cut}
        with contextlib.suppress(DamageError):
            lead_ins = from_json(dict[str, list[Span]], side_file(source, RECEIPT_FILE).get("video_lead_ins", {}))
            for topic in held.keys() & lead_ins.keys():
                held[topic] = Spans([*held[topic], *((span.begin, span.end) for span in lead_ins[topic])])
        return held | {ANY_LARGE_TOPIC: Spans((plan.begin, plan.end) for plan in plans)}
    return {topic: Spans() for topic in sampled_topics(source.path if source.path.is_dir() else source.path.parent)}


def _shortened_to(run: RunFolder) -> int | None:
    """Where its continuous bag now starts, if retention has deleted the first files."""
    bag = next((part for part in run.parts if part.path.name == CONTINUOUS), None)
    if bag and any(bag.path.glob(f"{CONTINUOUS}_*")) and not any(bag.path.glob(f"{CONTINUOUS}_0.*")):
        return bag.start
    return None


def _in_clips(manifests: Iterable[Manifest], topic: str, images: str | None = None) -> Spans:
    return Spans(
        (span.begin, span.end)
        for manifest in manifests
        if topic not in manifest.left_out and images not in manifest.left_out
        for span in (
            *(manifest.kept_spans.get(topic) or [KeptSpan(manifest.begin, manifest.end)]),
            *manifest.video_lead_ins.get(topic, ()),
        )
    )
