"""Checks that a clip or a run still has the files and the messages that it was written with."""

from pathlib import Path

from smart_recorder.bags import metadata
from smart_recorder.bags.storage import Storage
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.manifest import read_manifest
from smart_recorder.core.errors import DamageError
from smart_recorder.runs.layout import CONTINUOUS, EVENTS_FILE
from smart_recorder.sources.live import is_being_recorded


def clip_problems(folder: Path, source: Storage, *, is_partial: bool = False) -> list[str]:
    """How `source` differs from the clip.json in `folder`, if there is one. Damage that is known is not repeated."""
    try:
        manifest = read_manifest(folder)
    except DamageError as error:
        return [str(error)]
    if manifest is None or source.damage:
        return []
    missing = [path for name in manifest.files if not (path := folder / Path(name).name).exists()]
    if missing or is_partial:
        return [f"{path}: this file of the clip is missing" for path in missing]
    held = source.topic_counts()
    expected = {topic: report.kept + report.latched_copies for topic, report in manifest.topics.items()}
    return [
        f"{folder}: {CLIP_FILE} counts {expected.get(topic, 0)} messages of {topic}, but the files hold {held[topic]}"
        for topic in sorted(held.keys() | expected.keys())
        if held[topic] != expected.get(topic, 0)
    ]


def run_problems(folder: Path, source: Storage) -> list[str]:
    """Retention deletes whole clips and whole continuous files, so their absence is no damage."""
    if is_being_recorded(folder):
        return []
    expected = [folder / EVENTS_FILE]
    if not source.damage and any((folder / CONTINUOUS).glob(f"{CONTINUOUS}_*.mcap")):
        expected.append(folder / CONTINUOUS / metadata.FILE_NAME)  # it is written when the first file is finished
    return [f"{path}: this file of the run is missing" for path in expected if not path.exists()]
