"""backtest: what a config's triggers would have done in one source. Nothing is written."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from smart_recorder.bags.storage import Storage
from smart_recorder.config.loader import parse_config
from smart_recorder.config.schema import Config
from smart_recorder.config.unmatched import unmatched_patterns
from smart_recorder.core.model import Event
from smart_recorder.core.spans import Spans
from smart_recorder.offline.feeding import run_triggers
from smart_recorder.offline.kept_bytes import KeptBytes, Sizes, large_topics
from smart_recorder.offline.privacy import SourcePrivacy
from smart_recorder.sources import open_source
from smart_recorder.sources.coverage import held_spans
from smart_recorder.sources.progress import by_time
from smart_recorder.sources.recorded import config_for
from smart_recorder.triggers.budget import apply_budgets


class Job(NamedTuple):
    """The config travels as YAML, since a worker may be on another machine."""

    source: Path
    config: str
    namespace: str | None = None


class Tally(NamedTuple):
    """What one trigger found, or all. `watched` is the nanoseconds in which the source let it fire."""

    watched: int
    events: list[Event]
    kept: KeptBytes


@dataclass(frozen=True)
class Trial:
    """`sample_bytes` is None if the source does not show them."""

    start: int
    total: Tally
    triggers: dict[str, Tally]
    sample_bytes: int | None
    warnings: list[str]
    damage: list[str]


def run_job(job: Job, progress: Callable[[float], None] | None = None) -> Trial:
    return backtest(open_source(job.source), parse_config(job.config.encode(), "the config"), job.namespace, progress)


def backtest(
    source: Storage, config: Config, namespace: str | None = None, progress: Callable[[float], None] | None = None
) -> Trial:
    source.check_one_time_line()
    config = config_for(source, config, namespace)
    large = large_topics(source, config)
    held = held_spans(source, (topic for topic in large if large[topic]))
    privacy = SourcePrivacy(source, config.privacy)
    fired = run_triggers(source, config, held, privacy, by_time(source, progress, 0, 1))
    events, warnings = apply_budgets(fired.events, config.triggers), [*config.warnings, *fired.warnings]
    sizes = Sizes(source, config, large, held, privacy, events)
    warnings += privacy.warnings
    if not sizes.is_cut:  # or a topic may be gone without trace
        warnings += unmatched_patterns(config, large)
    (start, end), triggers = source.span, {}
    for name in trigger_names(config):
        own, watched = [event for event in events if event.trigger == name], fired.watched.get(name, Spans())
        triggers[name] = Tally(sum(last - first for first, last in watched), own, sizes.of_clips(own))
        if watched and not watched.covers(start, end):
            warnings.append(f"trigger {name} watches a topic that the source holds only in part")
    total = Tally(end - start, events, sizes.of_clips(events))
    return Trial(start, total, triggers, sizes.of_samples(), list(dict.fromkeys(warnings)), source.damage)


def trigger_names(config: Config) -> list[str]:
    """Names the triggers that can fire."""
    specs = (spec for spec in config.triggers if spec.settings.enabled and spec.type != "small_topics")
    return list(dict.fromkeys(spec.settings.name for spec in specs))
