"""Which topics cannot be decoded. That is no damage, since their bytes are still read and copied."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from smart_recorder.bags.storage import Storage
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel
from smart_recorder.messages.definitions import why_undecodable

_MAX_SIZES = 64


def undecodable_topics(source: Storage) -> dict[str, str]:
    """A sentence for each topic that has messages, but no usable definition or decoder. No message is read."""
    return {c.topic: cause for c, count in source.counts.items() if count and (cause := why_undecodable(c))}


def trying_to_decode(batches: Iterable[Batch], causes: dict[str, str]) -> Iterator[Batch]:
    """Passes the batches on. Decodes the first message of each size, and adds the topics that fail to `causes`."""
    tried: defaultdict[Channel, set[int]] = defaultdict(set)
    for batch in batches:
        _, firsts = np.unique(batch.rows["channel"] << 40 | batch.rows["size"], return_index=True)
        firsts.sort()
        for position, (number, size) in zip(
            firsts.tolist(), batch.rows[firsts][["channel", "size"]].tolist(), strict=True
        ):
            channel = batch.channels[number]
            if size not in (sizes := tried[channel]) and len(sizes) < _MAX_SIZES:
                sizes.add(size)
                if channel.topic not in causes and (cause := why_undecodable(channel, batch[position].data)):
                    causes[channel.topic] = cause
        yield batch
