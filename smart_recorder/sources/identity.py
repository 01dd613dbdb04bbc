"""What tells one recording from another."""

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.topics import STATIC_INFO_TOPIC, is_own
from smart_recorder.triggers.ids import digest


def source_identity(source: Storage) -> str:
    """The same each time that one source is read. Robots may share a path, so what it holds counts too."""
    counts = sorted((channel.topic, count) for channel, count in source.counts.items())
    static_info = source.messages(selecting(c for c in source.counts if is_own(c.topic, STATIC_INFO_TOPIC)))
    return digest(str(source.path.resolve()), source.start, source.end, counts, [bytes(m.data) for m in static_info])
