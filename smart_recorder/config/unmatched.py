"""Finds the patterns of `keep`, `topics.sample` and `output.video` that have no effect, such as misspelled ones."""

from collections.abc import Mapping

from smart_recorder.config.schema import Config
from smart_recorder.core.spelling import nearest
from smart_recorder.core.topics import covers, matches


def unmatched_patterns(config: Config, is_large: Mapping[str, bool]) -> list[str]:
    """A warning for each. `is_large` has every topic that is recorded."""
    uses = [
        (f"'keep' of trigger {trigger.name}", pattern, False)
        for _, trigger in config.triggers
        if trigger.enabled
        for pattern in trigger.keep or ()
    ]
    uses += [("topics.sample", pattern, config.keeps_small_topics) for pattern, _ in config.topics.sample.periods]
    if config.output.video:
        uses += [("output.video.topics", pattern, False) for pattern in config.output.video.topics]
    warnings = []
    for key, pattern, needs_large in uses:
        found = [large for topic, large in is_large.items() if covers(topic, (pattern,))]
        if not found:
            warnings.append(f"{key} has {pattern}, which matches no recorded topic{_hint(pattern, is_large)}")
        elif needs_large and not any(found):
            warnings.append(f"{key} has {pattern}, which matches only small topics; list them in topics.large")
    return warnings


def _hint(pattern: str, topics: Mapping[str, bool]) -> str:
    if any(matches(topic, (f"{pattern}/*",)) for topic in topics):
        return f"; write {pattern}/* for the topics under it"
    return f" (nearest: {near})" if (near := nearest(pattern, topics)) else ""
