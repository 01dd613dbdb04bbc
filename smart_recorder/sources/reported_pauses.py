"""The pauses that a recorder reported once a second, of which only those in a clip are listed elsewhere."""

import re
from collections.abc import Iterator

from smart_recorder.bags.storage import Storage
from smart_recorder.clips.pauses import Pause
from smart_recorder.core.topics import PAUSES_TOPIC
from smart_recorder.core.units import FOREVER
from smart_recorder.sources.recorded import decoded

_TOPICS = re.compile(r"paused (?:every topic|((?:\S+, )*\S+)) ")  # as `str` of a Pause gives them


def reported_pauses(source: Storage, namespace: str) -> Iterator[Pause]:
    """Each reaches from the report before it to the report after it, since it began and ended in between."""
    begins: dict[tuple[tuple[str, ...], str], int] = {}
    before = -FOREVER
    for time, report in decoded(source, namespace + PAUSES_TOPIC):
        in_force = {
            (tuple((found[1] or "*").split(", ")), item.key)
            for item in getattr(report, "values", ())
            if (found := _TOPICS.match(item.value))
        }
        yield from (Pause(begins.pop(key), time, *key) for key in begins.keys() - in_force)
        begins = dict.fromkeys(in_force, before) | begins
        before = time
    yield from (Pause(begin, FOREVER, *key) for key, begin in begins.items())
