"""Gathers the facts and fills the template, which escapes every one of them."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from smart_recorder import __version__
from smart_recorder.bags.storage import Storage
from smart_recorder.clips.plan import SteadyEvent, plan_clips
from smart_recorder.config.public import public_recorded_config
from smart_recorder.config.schema import Config
from smart_recorder.core import files, formatting, options
from smart_recorder.core.draft import drafted
from smart_recorder.core.model import Event
from smart_recorder.core.redaction import without_url_credentials
from smart_recorder.core.topics import STATIC_INFO_TOPIC
from smart_recorder.core.units import SECOND
from smart_recorder.messages.video.lossy import lossy_topics
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.offline.scan import scan
from smart_recorder.previews.files import Logs
from smart_recorder.previews.logs import most_telling, problems
from smart_recorder.report.charts import HEIGHT, WIDTH, charts
from smart_recorder.report.topics import topic_rows
from smart_recorder.report.views import ReportViews
from smart_recorder.runs.layout import EVENTS_FILE
from smart_recorder.sources import open_source
from smart_recorder.sources.recorded import config_for, decoded, recorded_events, recorded_triggers

log = logging.getLogger(__name__)

MAX_PICTURED, MAX_LISTED = 60, 1000
_MAX_LANES = 12
_MAX_VEHICLES = 3
_LOG_BEFORE, _LOG_AFTER = 10 * SECOND, 5 * SECOND
_MAX_LINES = 12


def write_report(path: Path, output: Path, config: Config | None = None, namespace: str | None = None) -> list[str]:
    """Returns the source's damage."""
    with drafted(output, None, folder=False) as draft:
        source = open_source(path)
        source.check_one_time_line()
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        environment.filters |= {"size": formatting.size, "counted": formatting.counted, "moment": formatting.moment}
        environment.filters["at"] = lambda time: (time - source.span[0]) / SECOND
        template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
        draft.write_text(template.render(_facts(source, config, namespace)), encoding="utf-8", errors="replace")
    return source.damage


def _facts(source: Storage, given: Config | None, namespace: str | None) -> dict[str, Any]:
    config = config_for(source, given or Config(), namespace)
    infos = list(decoded(source, config.namespace + STATIC_INFO_TOPIC)) or [(0, None)]
    info = infos[0][1]
    events = recorded_events(source, config.namespace)
    is_cut = bool(events) or (source.path / EVENTS_FILE).exists()
    if not is_cut:
        events = scan(source, config, SourcePrivacy(source, None), lambda _: None).events

    def trigger_of(event: Event) -> dict[str, Any]:
        """As it was at that time, since a reload may have changed it."""
        current = next((content for time, content in reversed(infos) if time <= event.time), info)
        entries = (not given and recorded_triggers(source, current)) or options.plain(config.triggers)
        return dict({entry["name"]: entry for entry in entries}.get(event.trigger, {}))

    privacy = SourcePrivacy(source, config.privacy if given else None)

    def logged(event: Event) -> Logs:
        lines = problems(source, event.time - _LOG_BEFORE, event.time + _LOG_AFTER, privacy.keeps_out)
        kept = most_telling(lines, [event.time], _MAX_LINES)
        return Logs(tuple(kept), len(lines) - len(kept))

    clips = plan_clips(map(SteadyEvent, events))
    pictured = set(sorted(events, key=lambda event: (bool(event.skipped), -event.priority))[:MAX_PICTURED])
    start, end = source.span
    rows, judgement = topic_rows(source, clips if is_cut else [], config.namespace)
    views = ReportViews(source)
    for text in (not_shown := list(views.unshown())):
        log.warning("warning: %s", text)
    return {
        "name": source.path.resolve().name,
        "title": ", ".join([*_vehicles(events, info), formatting.moment(start)]),
        "start": start,
        "duration": max((end - start) / SECOND, 0.001),
        "is_cut": is_cut,
        "event_count": len(events),
        "events": [
            (e, charts(source, e, trigger_of(e)), views.at(e.time)) if e in pictured else (e, [], [])
            for e in events[:MAX_LISTED]
        ],
        "logs": {event: logged(event) for event in pictured},
        "lanes": _lanes(events[:MAX_LISTED]),
        "clips": [(max(start, clip.begin), min(end, clip.end)) for clip in clips[:MAX_LISTED]],
        "unshown": not_shown[:MAX_LISTED],
        "rows": rows,
        "seen": sum(row.seen or row.kept for row in rows) if any(row.seen for row in rows) else None,
        "kept": sum(row.kept for row in rows),
        "stored": files.size_of(source.path),
        "is_estimate": not source.stored_bytes,
        "finding_count": len(judgement.findings),
        "findings": judgement.findings[:MAX_LISTED],
        "notes": judgement.notes[:MAX_LISTED],
        "lossy": [lossy.describe() for lossy in lossy_topics(source.counts).values()][:MAX_LISTED],
        "facts": list(_static_facts(info)) if info else [],
        "config": public_recorded_config(info.software.recorder_config) if info else "",
        "version": __version__,
        "box": (WIDTH, HEIGHT),
    }


def _vehicles(events: list[Event], info: Any) -> list[str]:
    names = {event.vehicle for event in events} - {"", "unknown"}
    if info and not names:
        names = {info.vehicle.name or info.hardware.host_name} - {""}
    return sorted(names)[:_MAX_VEHICLES]


def _lanes(events: list[Event]) -> dict[str, list[tuple[int, Event]]]:
    """Returns the numbered events of each line of the time line. The rarest triggers share one."""
    named = dict(Counter(event.trigger for event in events).most_common(_MAX_LANES))
    lanes: dict[str, list[tuple[int, Event]]] = {}
    for number, event in enumerate(events, 1):
        lanes.setdefault(event.trigger if event.trigger in named else "other triggers", []).append((number, event))
    return lanes


def _static_facts(info: Any) -> Iterator[tuple[str, str]]:
    for section in ("vehicle", "environment", "hardware", "software", "user"):
        for key, value in vars(getattr(info, section)).items():
            text = ", ".join(file.path for file in value) if key == "config_files" else str(value)
            if (
                text
                and key not in ("recorder_config", "__msgtype__")
                and not (isinstance(value, float) and math.isnan(value))
            ):
                yield f"{section} {key.replace('_', ' ')}", without_url_credentials(text)
