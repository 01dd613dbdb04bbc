"""The stamps of a recording's messages, and the sensor clocks that they show."""

from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.batch import Batch
from smart_recorder.core.ledger import Ledger
from smart_recorder.core.model import Channel
from smart_recorder.hyperframe.cdr import STAMP_END, leading_times
from smart_recorder.hyperframe.clocks import Clock, ClockTracker, stored_clocks
from smart_recorder.sources.segments import Segments


class Stamps:
    """Collects those of the batches that it is given in time order."""

    def __init__(self) -> None:
        self._ledger = Ledger(2)

    def add(self, batch: Batch) -> None:
        if stamped := batch[batch.mask(attrgetter("stamped")) & (batch.rows["size"] >= STAMP_END)]:
            self._ledger.add(stamped, stamped.times, leading_times(stamped))

    def of(self, topic: str) -> NDArray[np.int64]:
        """The times of its stamped messages, and their stamps."""
        return self._ledger.columns(topic)

    def clocks(self) -> dict[str, list[Clock]]:
        return {topic: clocks for topic in self._ledger.topics() if (clocks := estimate_clocks(*self.of(topic)))}


def estimate_clocks(times: NDArray[np.int64], stamps: NDArray[np.int64]) -> list[Clock]:
    """A stamp of 0 is taken for none."""
    tracker = ClockTracker()
    tracker.add_series(times[stamps != 0], stamps[stamps != 0])
    return tracker.take(final=True)


def channels_without_clock(source: Storage) -> list[Channel]:
    """The stamped ones whose clock is not stored with the source."""
    stored = _stored(source)
    return [channel for channel in source.counts if channel.stamped and channel.topic not in stored]


def sensor_clocks(source: Storage, stamps: Stamps | None = None) -> dict[str, list[Clock]]:
    """Those stored with the hyperframes. For a topic that has none, they are estimated from its messages.

    A caller that has read those already passes their stamps.
    """
    if stamps is None:
        stamps = Stamps()
        for batch in source.batches(selecting(channels_without_clock(source))):
            stamps.add(batch)
    return stamps.clocks() | _stored(source)


def _stored(source: Storage) -> dict[str, list[Clock]]:
    readers = source.readers if isinstance(source, Segments) else ()
    return stored_clocks(record for reader in readers for record in reader.records)
