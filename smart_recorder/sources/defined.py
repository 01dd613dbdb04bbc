"""Gives any container's channels their missing definitions, and its ROS 1 messages as CDR."""

from collections import Counter
from collections.abc import Iterator

from smart_recorder.bags.storage import Select, Storage, Wrapper, everything
from smart_recorder.core.model import Channel, Message
from smart_recorder.messages.candidates import Search
from smart_recorder.sources.routes import Route, find_routes
from smart_recorder.sources.search_path import definition_folders
from smart_recorder.sources.segments import Segments


def with_definitions(source: Storage) -> Storage:
    """A source that needs neither is returned as it is."""
    if not (routes := find_routes(source, Search(definition_folders()))):
        return source
    if isinstance(source, Segments) and all(channel.serialization == "cdr" for channel in routes):
        # Not wrapped, since a spool's clocks and losses are read from its segments.
        source.counts = _routed_counts(source, routes)
        for reader in source.readers:
            reader.channels.update({n: routes[c].channel for n, c in reader.channels.items() if c in routes})
        return source
    return Defined(source, routes)


def _routed_counts(source: Storage, routes: dict[Channel, Route]) -> Counter[Channel]:
    counts: Counter[Channel] = Counter()
    for channel, count in source.counts.items():
        counts[routes[channel].channel if channel in routes else channel] += count
    return counts


class Defined(Wrapper):
    def __init__(self, inner: Storage, routes: dict[Channel, Route]) -> None:
        super().__init__(inner.path, inner)
        self._routes = {channel: routes.get(channel) or Route(channel) for channel in inner.counts}
        self._changes_sizes = any(c.serialization != route.channel.serialization for c, route in routes.items())
        self.counts = _routed_counts(inner, routes)

    def messages(self, select: Select = everything) -> Iterator[Message]:
        for original, time, data, publish_time, order in self._inner.messages(self._stored(select)):
            channel, convert = self._route(original)
            if (converted := convert(data) if convert else data) is None:
                self._report(f"time {time}", f"a message on {channel.topic} does not fit its definition")
            else:
                yield Message(channel, time, converted, publish_time, order)

    def sizes(self, select: Select = everything, *, exact: bool = True) -> Iterator[tuple[Channel, int, int]]:
        if self._changes_sizes:
            return Storage.sizes(self, select)
        sizes = self._inner.sizes(self._stored(select), exact=exact)
        return ((self._route(channel).channel, time, size) for channel, time, size in sizes)

    def _stored(self, select: Select) -> Select:
        return lambda channel, start, end: select(self._route(channel).channel, start, end)

    def _route(self, channel: Channel) -> Route:
        return self._routes.get(channel) or Route(channel)
