"""Clips that overlap each encode the same images anew. Their frames cannot be mixed, so a run takes them from one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from smart_recorder.clips.manifest import KeptSpan, Manifest
from smart_recorder.core.spans import Spans


def superseded_video(manifests: Mapping[Path, Manifest]) -> dict[Path, dict[str, Spans]]:
    """By clip and topic, when another clip's frames count. A clip takes over only at its start, a key frame."""
    found: dict[Path, dict[str, Spans]] = defaultdict(dict)
    for topic in {topic for manifest in manifests.values() for topic in manifest.lossy}:
        stretches = [(*span, clip) for clip, manifest in manifests.items() for span in _stretches(manifest, topic)]
        unused: dict[Path, list[tuple[int, int]]] = defaultdict(list)
        current: tuple[int, Path] | None = None
        for begin, end, clip in sorted(stretches, key=lambda stretch: (stretch[0], -stretch[1])):
            if current and end <= current[0]:
                unused[clip].append((begin, end))
                continue
            if current and begin <= current[0]:
                unused[current[1]].append((begin, current[0]))
            current = end, clip
        for clip, spans in unused.items():
            found[clip][topic] = Spans(spans)
    return dict(found)


def _stretches(manifest: Manifest, topic: str) -> Iterator[tuple[int, int]]:
    report, whole = manifest.topics.get(topic), manifest.covered or manifest
    if topic not in manifest.lossy or not report or report.first is None or report.last is None:
        return
    for span in manifest.kept_spans.get(topic) or [KeptSpan(whole.begin, whole.end, report.latched_copies)]:
        begin, end = span.begin if span.latched_copies else max(span.begin, report.first), min(span.end, report.last)
        if begin <= end:
            yield begin, end
