"""Which topics cannot be decoded. That is no damage, since their bytes are still read and copied."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from smart_recorder.bags.storage import Storage
from smart_recorder.core.model import Channel, Message
from smart_recorder.messages.definitions import why_undecodable

_MAX_SIZES = 64


def undecodable_topics(source: Storage) -> dict[str, str]:
    """A sentence for each topic that has messages, but no usable definition or decoder. No message is read."""
    return {c.topic: cause for c, count in source.counts.items() if count and (cause := why_undecodable(c))}


def trying_to_decode(messages: Iterable[Message], causes: dict[str, str]) -> Iterator[Message]:
    """Passes the messages on. Decodes the first of each size, and adds the topics on which that fails to `causes`."""
    tried: defaultdict[Channel, set[int]] = defaultdict(set)
    for message in messages:
        channel, data = message.channel, message.data
        if len(data) not in (sizes := tried[channel]) and len(sizes) < _MAX_SIZES:
            sizes.add(len(data))
            if channel.topic not in causes and (cause := why_undecodable(channel, data)):
                causes[channel.topic] = cause
        yield message
