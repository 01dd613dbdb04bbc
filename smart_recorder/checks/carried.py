"""The findings that a recording brings along, since its messages cannot show them. Cuts and copies pass them on."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.manifest import Manifest, Span, read_manifest
from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.findings import DAMAGED, Finding
from smart_recorder.core.side_data import Metadata, SideData
from smart_recorder.core.spans import Spans
from smart_recorder.core.typed_json import load_json
from smart_recorder.runs.layout import FINDINGS_FILE, RECEIPT_FILE
from smart_recorder.sources.recorded import clip_manifests, side_file
from smart_recorder.sources.run_folder import RunFolder

_RECORD = "smart_recorder/findings"


@dataclass
class Carried:
    """The content of findings.json. `expected` has the spans of each topic that is not meant to be there throughout."""

    findings: list[Finding] = field(default_factory=list)
    expected: dict[str, list[Span]] = field(default_factory=dict)

    @classmethod
    def of(cls, findings: Iterable[Finding], expected: Mapping[str, Spans]) -> "Carried":
        spans = {topic: [Span(*span) for span in spans] for topic, spans in sorted(expected.items())}
        return cls(list(dict.fromkeys(finding.in_copy() for finding in findings)), spans)

    @classmethod
    def of_clip(cls, clip: Manifest) -> "Carried":
        kept = {topic: Spans((span.begin, span.end) for span in spans) for topic, spans in clip.kept_spans.items()}
        return cls.of(clip.all_findings(), kept)

    def write(self, folder: Path) -> None:
        """Writes no file if there is nothing to say."""
        if self.findings or self.expected:
            files.replace_text(folder / FINDINGS_FILE, json.dumps(asdict(self), indent=2) + "\n")

    def added_to(self, side_data: SideData) -> SideData:
        """Puts it in a metadata record, for a single file that has nothing beside it."""
        if not self.findings and not self.expected:
            return side_data
        return replace(side_data, metadata=[*side_data.metadata, Metadata(_RECORD, {"json": json.dumps(asdict(self))})])


def carried_by(source: Storage) -> Carried:
    """Gathers what its clip.json files, its findings.json and its metadata say. What is unreadable becomes damage."""
    path = source.path / FINDINGS_FILE
    texts: list[str | bytes] = [path.read_bytes()] if path.is_file() else []
    if source.path.is_file():  # a copy in a folder has taken them over
        texts += [record.values.get("json", "") for record in source.side_data().metadata if record.name == _RECORD]
    carried = Carried()
    for text in texts:
        try:
            carried = load_json(Carried, text)
        except (ValueError, RecursionError, DamageError) as error:
            if (line := f"{source.path}: its list of findings cannot be read: {error}") not in source.damage:
                source.damage.append(line)
    if not texts:  # a bag that was cut before there were findings
        damage = side_file(source, RECEIPT_FILE).get("damage")
        lines = damage if isinstance(damage, list) else ()
        carried.findings += [Finding(DAMAGED, str(line)).in_copy() for line in lines]
    if isinstance(source, RunFolder):
        for manifest in source.manifests.values():
            carried.findings += [replace(f, text=f"{manifest.name}: {f.text}") for f in manifest.all_findings()]
    elif clip := next(iter(clip_manifests(source)), None) or _clip_around(source.path):
        own = Carried.of_clip(clip)
        carried.findings += own.findings
        carried.expected |= own.expected
    return carried


def _clip_around(path: Path) -> Manifest | None:
    try:
        manifest = read_manifest(path.parent) if path.is_file() else None
    except DamageError:
        return None
    return manifest if manifest and path.name in manifest.files else None
