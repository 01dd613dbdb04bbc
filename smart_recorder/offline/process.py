"""post_process: one source, in two passes."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from smart_recorder.clips.events import append_events
from smart_recorder.clips.manifest import exact_warning
from smart_recorder.clips.old_secrets import without_old_secrets
from smart_recorder.clips.pauses import Pause, pauses_in
from smart_recorder.clips.sinks import output_for
from smart_recorder.clips.trigger_log import TriggerLog
from smart_recorder.config.loader import dump_config, load_config
from smart_recorder.config.names import resolve_names
from smart_recorder.config.public import public_triggers
from smart_recorder.config.schema import SMALL_TOPICS_WARNING, Config
from smart_recorder.config.unmatched import unmatched_patterns
from smart_recorder.core import files
from smart_recorder.core.batch import Batch
from smart_recorder.core.draft import check_output, drafted
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Event
from smart_recorder.offline.estimate import expected_size
from smart_recorder.offline.event_facts import described
from smart_recorder.offline.layouts import LAYOUTS
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.offline.scan import TopicSummary, scan
from smart_recorder.offline.video_estimate import VideoEstimate
from smart_recorder.recorder.startup import check_storage
from smart_recorder.runs.layout import EVENTS_FILE, RECEIPT_FILE
from smart_recorder.sources import open_source
from smart_recorder.sources.progress import by_time
from smart_recorder.sources.recorded import config_for
from smart_recorder.sources.search_path import Definitions, definition_folders, using_definitions

Layout = Literal["merged", "clips"]
PathLike = str | os.PathLike[str]


_FIRST_PASS = 0.2  # its share of the progress


@dataclass(frozen=True)
class Result:
    """`size` is the output's bytes on disk; in a dry run, an estimate. `damage` names what could not be read."""

    output: Path
    start: int
    events: list[Event]
    topics: dict[str, TopicSummary]
    size: int
    warnings: list[str]
    damage: list[str]


def default_output(source: Path) -> Path:
    source = Path(os.path.abspath(source))  # noqa: PTH100 - resolves `..` but not a link, so the output is beside it
    source = source.parent if source.name == "metadata.yaml" else source
    return source.with_name(f"{source.name}_restored")


def receipt(source: Path, config: Config, layout: Layout, namespace: str | None) -> dict[str, str | int]:
    """What an output was made from."""
    text = "\n".join([layout, dump_config(resolve_names(config, namespace)), *map(str, definition_folders())])
    settings = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
    return {"source": str(source.resolve()), "source_size": files.size_of(source), "settings": settings}


def post_process(
    source: PathLike,
    output: PathLike | None = None,
    *,
    config: Config | PathLike | None = None,
    layout: Layout = "merged",
    namespace: str | None = None,
    definitions: Definitions = None,
    dry_run: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Result:
    """Cuts a recording down to its small topics and the spans around its events.

    `config` is a Config, a file or the name of a preset. `progress` is given the fraction done.
    `namespace` is the robot's, for relative topic names; by default, the config's or else the recording's own.
    `definitions` is a folder, or several, with the .msg or .idl files of types that the recording does not define.
    Raises InputError if the job cannot be done; a source that is damaged in part gives a Result with `damage`.
    """
    if layout not in LAYOUTS:
        raise InputError(f"the layout is '{layout}', but must be merged or clips")
    if not isinstance(config, Config):
        config = load_config(config if config is None or isinstance(config, str) else Path(config))
    source = Path(source)
    output = default_output(source) if output is None else Path(output)
    check_storage(config)
    if not dry_run:
        check_output(output, source)
    with using_definitions(definitions):
        storage = open_source(source)
        made_from = receipt(source, config, layout, namespace)
    storage.check_one_time_line()
    config = config_for(storage, config, namespace)
    side_data = storage.side_data()
    config = replace(config, output=output_for(side_data, config.output))
    privacy = SourcePrivacy(storage, config.privacy)
    found = scan(storage, config, privacy, by_time(storage, progress, 0, _FIRST_PASS))
    found.warnings += privacy.warnings
    if not config.keeps_small_topics:
        found.warnings.append(SMALL_TOPICS_WARNING)
    recorded = {name: topic.large for name, topic in found.topics.items() if config.topics.records(name)}
    found.warnings += unmatched_patterns(config, recorded)
    found.events = described(found.events, storage, config, privacy)
    cut = LAYOUTS[layout](storage, found, config, side_data, privacy)
    found.warnings += cut.warnings
    holds = cut.sieve()

    def count_kept(batch: Batch) -> Batch:
        kept = batch[holds(batch)]
        for channel, count, size in kept.totals():
            found.topics[channel.topic].kept_messages += count
            found.topics[channel.topic].kept_bytes += size
        return kept

    def public_batches() -> Iterator[Batch]:
        reach = by_time(storage, progress, _FIRST_PASS, 1)
        for batch in filter(None, map(privacy.public_part, storage.batches(cut.reads))):
            count_kept(batch)
            reach(int(batch.times[-1]))
            yield batch

    if dry_run:
        video = VideoEstimate(storage, config.output)
        for listed in storage.index(exact=False):
            kept = count_kept(privacy.public_part(listed))
            for channel, time, size in kept.sizes() if config.output.video else ():
                if layout == "merged" or cut.is_in_clip(channel, time):
                    video.add(channel, time, size)
        size = expected_size(storage, found.topics, config.output, video.sizes())
        cut.kept_exact = video.kept_exact
    else:
        with drafted(output, source) as draft:
            cut.write(draft, without_old_secrets(public_batches(), found.warnings.append))
            append_events(draft / EVENTS_FILE, cut.events)
            cut.carried().write(draft)
            facts = made_from | {
                "damage": storage.damage,
                "pauses": list(map(asdict, pauses_in(map(Pause.as_loss, privacy.pauses), *storage.span))),
                "video_lead_ins": {topic: list(map(asdict, spans)) for topic, spans in cut.video_lead_ins.items()},
                "lossy": {topic: asdict(lossy) for topic, lossy in cut.lossy.items()},
                "triggers": public_triggers(config),
                "bytes_seen": {name: topic.bytes for name, topic in found.topics.items()},
            }
            files.replace_text(draft / RECEIPT_FILE, json.dumps(facts, indent=2) + "\n")
        TriggerLog(config.trigger_log_file_path, found.warnings.append).append(found.events)
        size = files.size_of(output)
    if progress:
        progress(1.0)
    found.warnings += [exact_warning(topic, cause) for topic, cause in sorted(cut.kept_exact.items())]
    warnings = [*found.warnings, *storage.not_kept]
    return Result(output, storage.start, cut.events, found.topics, size, warnings, storage.damage)
