"""The key `topics.sample`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import yaml

from smart_recorder.core import options
from smart_recorder.core.patterns import read_patterns
from smart_recorder.core.topics import matches

_EXAMPLE = '{"/cam/*": 5}'
_WILDCARD = re.compile(r"[*?]|\[[^\]]*\]")


@dataclass(frozen=True)
class SamplePeriods:
    """Patterns of topics, each with the seconds from one sample to the next."""

    periods: tuple[tuple[str, float], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.periods)

    def of(self, topic: str) -> float | None:
        """Of several patterns that match, the one that spells out most of the name counts."""
        found = [entry for entry in self.periods if matches(topic, entry[:1])]
        return max(found, key=_specificity)[1] if found else None

    def with_patterns(self, resolve: Callable[[str], str]) -> "SamplePeriods":
        return SamplePeriods(tuple((resolve(pattern), period) for pattern, period in self.periods))

    @classmethod
    def from_yaml(cls, node: yaml.Node) -> "SamplePeriods":
        """It may also be typed as a list of mappings."""
        periods: dict[str, float] = {}
        for item in options.items(node, "'sample'"):
            if not isinstance(item, yaml.MappingNode):
                cause = f"'sample' must give seconds for each topic, with a space after the colon, as in {_EXAMPLE}"
                raise options.error_at(item, cause)
            for name, (key, value) in options.entries(item, "'sample'").items():
                if options.is_null(value):
                    cause = f"'sample' gives no seconds for {name!r}; write a colon and a space, as in {_EXAMPLE}"
                    raise options.error_at(key, cause)
                seconds = options.convert(options.Period, value, f"the seconds of {name!r} in 'sample'")
                for pattern in read_patterns(key, "'sample'"):
                    if periods.setdefault(pattern, seconds) != seconds:
                        raise options.error_at(key, f"'{pattern}' is given twice; keep one")
        return cls(tuple(periods.items()))

    def to_yaml(self) -> dict[str, float]:
        return dict(self.periods)


def _specificity(entry: tuple[str, float]) -> tuple[bool, int, float]:
    pattern, period = entry
    return not _WILDCARD.search(pattern), len(_WILDCARD.sub("", pattern).lstrip("/")), -period
