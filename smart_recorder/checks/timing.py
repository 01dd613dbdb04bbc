"""Whether a topic's stamps can be trusted."""

from array import array
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from smart_recorder.clips.latched import is_carried
from smart_recorder.core.model import Message
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.cdr import sensor_time

_SAME_CLOCK = 2 * SECOND
_TAI_OFFSET, _GPS_OFFSET, _GPS_EPOCH = 37, 18, 315_964_800
_YEAR = 365 * 86400


class TopicTimes:
    """`stamps` is empty for a type that has none."""

    def __init__(self) -> None:
        self._times, self._stamps, self._stamped_times = array("q"), array("q"), array("q")

    def add(self, message: Message) -> None:
        self._times.append(message.time)
        if message.time == self._times[0] and is_carried(message.channel):
            return  # latched state was stamped long before it was recorded, or copied into a clip
        if (stamp := sensor_time(message.channel, message.data)) is not None:
            self._stamps.append(stamp)
            self._stamped_times.append(message.time)

    @property
    def times(self) -> NDArray[np.int64]:
        return np.frombuffer(self._times, np.int64)

    @property
    def stamps(self) -> NDArray[np.int64]:
        return np.frombuffer(self._stamps, np.int64)

    @property
    def stamped_times(self) -> NDArray[np.int64]:
        return np.frombuffer(self._stamped_times, np.int64)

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


def collect_times(messages: Iterable[Message]) -> dict[str, TopicTimes]:
    topics: dict[str, TopicTimes] = defaultdict(TopicTimes)
    for message in messages:
        topics[message.channel.topic].add(message)
    return dict(sorted(topics.items()))
