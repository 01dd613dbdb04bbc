"""Whether a topic's stamps can be trusted."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.clips.gaps import Timeline
from smart_recorder.clips.latched import is_carried
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel
from smart_recorder.core.units import SECOND
from smart_recorder.sources.stamps import Stamps

_SAME_CLOCK = 2 * SECOND
_TAI_OFFSET, _GPS_OFFSET, _GPS_EPOCH = 37, 18, 315_964_800
_YEAR = 365 * 86400


class TopicTimes(NamedTuple):
    """`stamps` is empty for a type that has none."""

    times: NDArray[np.int64]
    stamped_times: NDArray[np.int64]
    stamps: NDArray[np.int64]

    def backward_stamps(self) -> list[int]:
        """The times of the messages whose stamp is before that of the one before."""
        return [int(time) for time in self.stamped_times[1:][np.diff(self.stamps) < 0]]

    def clock_finding(self) -> str:
        """Why the stamps look like the wrong unit or clock; empty if they do not."""
        stamps, times = self.stamps, self.stamped_times
        if not len(stamps):
            return ""
        if not stamps.any():
            return "its stamps are all 0"
        elapsed, advanced = float(times[-1] - times[0]), float(stamps[-1] - stamps[0])
        if len(stamps) > 2 and elapsed > SECOND // 2 and (stamps == stamps[0]).all():
            return "its stamp never changes"
        for factor in (1e3, 1e6, 1e9, 1e-3, 1e-6, 1e-9) if len(stamps) > 2 and elapsed > 0 else ():
            if 0.5 < advanced / elapsed / factor < 2:
                pace = f"{max(factor, 1 / factor):,.0f} times too {'fast' if factor > 1 else 'slow'}"
                return f"its stamps run {pace}: the wrong unit?"
        lead = float(np.median(stamps - times))
        if abs(lead) < _SAME_CLOCK:
            return ""
        offset = f"{abs(lead) / SECOND:,.1f} s {'ahead of' if lead > 0 else 'behind'}"
        return f"its stamps are {offset} the host's clock: {_guess_clock(lead / SECOND, float(stamps[0]) / SECOND)}"


def _guess_clock(lead: float, stamp: float) -> str:
    if abs(lead - _TAI_OFFSET) < 1:
        return "TAI, as PTP gives it, in place of UTC?"
    if abs(lead - _GPS_OFFSET) < 1 or abs(lead + _GPS_EPOCH - _GPS_OFFSET) < 1:
        return "the GPS clock?"
    if stamp < _YEAR < -lead:
        return "a clock that counts from power-on, or sim time?"
    return (
        "local time in place of UTC?"
        if abs(lead) < 15 * 3600 and abs((lead + 900) % 1800 - 900) < 2
        else "another clock?"
    )


class CollectedTimes(Mapping[str, TopicTimes]):
    """The times of each topic that has messages, in the order of their names. Only one need be in memory."""

    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        self.timeline = Timeline()
        self._stamps = Stamps()
        self._is_carried: dict[str, bool] = {}
        known: set[Channel] = set()
        for batch in batches:
            self.timeline.add_batch(batch)
            self._stamps.add(batch)
            for channel in {channel for channel, _, _ in batch.totals()} - known:
                known.add(channel)
                self._is_carried[channel.topic] = self._is_carried.get(channel.topic) or is_carried(channel)

    def __getitem__(self, topic: str) -> TopicTimes:
        times, stamped = self.timeline.times(topic), self._stamps.of(topic)
        if self._is_carried[topic]:  # latched state was stamped long before it was recorded, or copied into a clip
            stamped = stamped[:, stamped[0] != times[0]]
        return TopicTimes(times, stamped[0], stamped[1])

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._is_carried))

    def __len__(self) -> int:
        return len(self._is_carried)
