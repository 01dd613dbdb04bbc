"""Keeps a recorder in a namespace from taking another robot's topics, which that robot may have paused."""

import logging

from smart_recorder.config.schema import Config
from smart_recorder.core.topics import (
    CLIPS_TOPIC,
    NAMESPACE,
    PAUSE_RULES_TOPIC,
    STATS_TOPIC,
    TRIGGER_STATUS_TOPIC,
    is_own,
    matches,
)
from smart_recorder.core.units import SECOND

log = logging.getLogger(__name__)

DISCOVERY_TIME = SECOND  # after its start, by which a node has seen the recorders that are running
# Each of its processes has one of these, and DDS may find one of them seconds before another.
_SIGNS_OF_A_RECORDER = PAUSE_RULES_TOPIC, STATS_TOPIC, TRIGGER_STATUS_TOPIC, CLIPS_TOPIC


class Neighbours:
    """A namespace is another robot's from when a recorder is seen in it, also once that recorder has gone."""

    def __init__(self, now: int) -> None:
        self._namespaces: set[str] = set()
        self._started = now
        self._is_discovering = True
        self._has_changed = False

    def see(self, topic: str, config: Config) -> None:
        """Takes each topic of the graph."""
        namespace = topic.rpartition(f"{NAMESPACE}/")[0]
        is_recorder = is_own(topic, *_SIGNS_OF_A_RECORDER) and namespace not in ("", config.namespace)
        if config.namespace and is_recorder and namespace not in self._namespaces:
            log.info("%s has its own recorder, so its topics are left out unless the config names them", namespace)
            self._namespaces.add(namespace)
            self._has_changed = True

    def take_change(self, now: int) -> bool:
        """Returns whether `allows` may have other answers than at the last call."""
        has_changed, self._has_changed = self._has_changed, False
        if self._is_discovering and now - self._started >= DISCOVERY_TIME:
            self._is_discovering = False
            return True
        return has_changed

    def allows(self, topic: str, config: Config) -> bool:
        if not config.namespace:
            return True
        owners = (name for name in (config.namespace, *self._namespaces) if topic.startswith(f"{name}/"))
        owner = max(owners, key=len, default="")
        is_in_some_namespace = topic.count("/") > 1
        if owner == config.namespace or not (owner or (self._is_discovering and is_in_some_namespace)):
            return True
        return matches(topic, _naming_patterns(config, owner))


def _naming_patterns(config: Config, owner: str) -> tuple[str, ...]:
    """A pattern such as */camera names another robot's topic only in `include`, and * never does."""
    topics = config.topics
    kept = (pattern for spec in config.triggers for pattern in spec.settings.keep or ())
    watched = (spec.settings.topic or "" for spec in config.triggers)
    mentioned = *topics.small, *topics.large, *kept, *watched, config.privacy.topic if config.privacy else ""
    named = *topics.include, *(pattern for pattern in mentioned if pattern.startswith(f"{owner}/"))
    return tuple(pattern for pattern in named if pattern.strip("/*"))
