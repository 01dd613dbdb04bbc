"""What a running recorder can take over from a changed config."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from smart_recorder.config.loader import config_values
from smart_recorder.config.schema import Config


class Change(NamedTuple):
    """The config to run from now on, the keys in which it is new, and those in which it is not what was wanted."""

    config: Config
    changed: list[str]
    needs_restart: list[str]


def plan_change(running: Config, wanted: Config) -> Change:
    """The names of both must be resolved in the same namespace."""
    triggers, needs_restart = wanted.triggers, []
    if wanted.keeps_small_topics != running.keeps_small_topics:  # a run has a continuous bag throughout, or none
        kept = (spec for spec in running.triggers if spec.type == "small_topics")
        triggers = (*(spec for spec in triggers if spec.type != "small_topics"), *kept)
        needs_restart.append("triggers.small_topics")
    config = replace(running, triggers=triggers, topics=wanted.topics, privacy=wanted.privacy)
    needs_restart += _differences(config_values(config), config_values(replace(wanted, triggers=triggers)))
    return Change(config, list(_differences(config_values(running), config_values(config))), needs_restart)


def _differences(old: dict[str, Any], new: dict[str, Any], path: str = "") -> Iterator[str]:
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict) and path != "topics.":
            yield from _differences(before, after, f"{path}{key}.")
        elif repr(before) != repr(after) if isinstance(before, dict) else before != after:  # patterns have an order
            yield path + key
