"""Estimates what a config costs on a surveyed robot: the bytes written, the size of a clip, and the disk's life."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from smart_recorder.checks.survey import Survey, TopicSurvey
from smart_recorder.config.default_topics import able_to_fire, with_found_topics
from smart_recorder.config.schema import GB, LATE_EVENT_TIME, Config, Spool
from smart_recorder.core import formatting
from smart_recorder.core.topics import matches
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.history import History
from smart_recorder.spool.index import Spool as SpoolIndex
from smart_recorder.spool.room import history_reserve, keeps_history
from smart_recorder.triggers.base import Trigger

_DAY = 86_400
_BAG_WINDOW = 1.0  # a chunk of a bag holds at least about so many seconds of a small topic
_BAG_BYTES_PER_MESSAGE = 16  # its index entry, which is not compressed
_ENDURANCE = 600e12  # the bytes written for which a common 1 TB SSD is rated


class TopicCost(NamedTuple):
    """`rate` is in messages a second. The fields after it are in bytes a second."""

    topic: str
    type: str
    is_large: bool
    rate: float
    published: float
    spooled: float
    in_clip: float
    kept_always: float


def topic_costs(survey: Survey, config: Config) -> list[TopicCost]:
    """Gives one for each topic that the config records."""
    topics = sorted(survey.topics.items())
    return [_topic_cost(name, topic, survey.seconds, config) for name, topic in topics if config.topics.records(name)]


def _topic_cost(name: str, topic: TopicSurvey, seconds: float, config: Config) -> TopicCost:
    is_large = config.topics.is_large(name, topic.channel.type, topic.typical_size)
    rate = topic.rate(seconds)
    window = Spool.window if config.spool.window == "auto" else config.spool.window
    spooled = rate * topic.mean_size * topic.stored_share(config.spool.codec, float(window))
    if config.output.format == "hyperframe":
        size_in_bag = topic.mean_size * topic.stored_share("best", _BAG_WINDOW)
    else:
        codec = "zstd" if config.output.storage == "mcap" else "none"
        size_in_bag = topic.mean_size * topic.stored_share(codec, _BAG_WINDOW) + _BAG_BYTES_PER_MESSAGE
    if is_large:
        period = config.topics.sample.of(name)
        kept_rate = min(rate, 1 / period) if period else 0.0
    else:
        kept_rate = rate if config.keeps_small_topics else 0.0
    return TopicCost(
        topic=name,
        type=topic.channel.canonical_type,
        is_large=is_large,
        rate=rate,
        published=rate * topic.mean_size,
        spooled=spooled,
        in_clip=rate * size_in_bag,
        kept_always=kept_rate * size_in_bag,
    )


def describe_costs(costs: list[TopicCost], config: Config, output: OutputFolder) -> Iterator[tuple[str, str]]:
    """Gives a label and a sentence for each figure. There are none if no topic has a rate."""
    spool_rate = sum(cost.spooled for cost in costs)
    if not spool_rate:
        return
    spooled, kept = spool_rate * _DAY, sum(cost.kept_always for cost in costs) * _DAY
    parts = f"{_gigabytes(spooled)} pass through the spool, and {_gigabytes(kept)} are kept"
    yield "Written", f"{_gigabytes(spooled + kept)} a day without clips: {parts}"

    types = {cost.topic: cost.type for cost in costs}
    triggers = able_to_fire(with_found_topics(config, types), types)
    trigger = max(triggers, key=lambda trigger: _clip_size(costs, trigger), default=Trigger(name="an event"))
    clip = _clip_size(costs, trigger)
    text = f"{formatting.size(clip)} for the {trigger.backward_time + trigger.forward_time:g} s of {trigger.name}"
    yield "A clip", text + (", before images become video" if config.output.video else "")

    root, spool = existing_parent(output.root), existing_parent(output.spool)
    shares_disk = root.stat().st_dev == spool.stat().st_dev
    pre_roll = spool_rate * (config.max_backward_time + LATE_EVENT_TIME)
    spool_size = min(pre_roll, config.spool.max_size or pre_roll) if shares_disk else 0
    free = shutil.disk_usage(root).free - (config.output.min_free or 0) - spool_size
    room = max(0, min(free, config.output.max_size or free))
    uses = [f"{_duration(room / kept)} of what is always kept"] if kept else []
    uses += [formatting.counted(int(room // clip), "clip")] if clip else []
    yield "The disk lasts", f"{', or '.join(uses)}, in the {_gigabytes(room)} of room at {root}"
    yield "History", _describe_history(spool_rate, config, output)
    if written := kept + (spooled if shares_disk else 0):
        yield "Wear", f"an SSD rated for {_ENDURANCE / 1e12:.0f} TB written lasts {_duration(_ENDURANCE / written)}"


def _describe_history(spool_rate: float, config: Config, output: OutputFolder) -> str:
    """Says how far back it will reach once it is full, and how far it does now."""
    spool = existing_parent(output.spool)
    if not keeps_history(config, spool):
        cause = "spool.max_age is 0" if config.spool.max_age == 0 else "the spool is in RAM with no spool.max_size set"
        return f"none, as {cause}"
    held = History(output, SpoolIndex(output))
    room = shutil.disk_usage(spool).free + held.size - history_reserve(config, spool, existing_parent(output.root))
    limits = {
        "the free disk": max(0, room) / spool_rate,
        "spool.max_size": (config.spool.max_size or math.inf) / spool_rate,
        "spool.max_age": config.spool.max_age or math.inf,
    }
    limit = min(limits, key=limits.__getitem__)
    now = f"; it now reaches back {formatting.duration(held.reach())}" if held.size else ""
    return f"{formatting.duration(limits[limit])} of recording, limited by {limit}{now}"


def existing_parent(path: Path) -> Path:
    """Gives the path itself if it exists, and else the nearest folder above it that does."""
    return next(place for place in (path, *path.parents) if place.exists())


def _clip_size(costs: list[TopicCost], trigger: Trigger) -> float:
    kept = (cost for cost in costs if not cost.is_large or trigger.keep is None or matches(cost.topic, trigger.keep))
    return sum(cost.in_clip for cost in kept) * (trigger.backward_time + trigger.forward_time)


def _gigabytes(count: float) -> str:
    return f"{count / GB:.{3 if 0 < count < GB else 1}f} GB"


def _duration(days: float) -> str:
    if days > 100 * 365:
        return "over 100 years"
    if days > 2 * 365:
        return f"{days / 365:.1f} years"
    return f"{days:.0f} days" if days > 2 else f"{days * 24:.1f} hours"
