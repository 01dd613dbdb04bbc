"""Takes the paused messages out of what was received, before anything else sees them.

It goes by each message's own time of arrival, so the length of a window does not matter.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.clips.pauses import CONDITION, LATCHED, LATE, LINK, REQUEST, UNHEARD, Pause
from smart_recorder.config.schema import is_bulky
from smart_recorder.core.batch import EMPTY, Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import HYPERFRAME_TYPE
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.recorder.arrivals import Intake, Shortfall
from smart_recorder.recorder.pause_file import PauseMemory
from smart_recorder.recorder.privacy_condition import PrivacyCondition
from smart_recorder.spool.timeline import Reading

REDELIVERY_TIME = 5 * SECOND  # after a channel's first message, within which DDS hands over its latched ones
_MEMORY = 30 * SECOND  # for messages that DDS held back, or that waited for their definition


def is_standing_state(channel: Channel) -> bool:
    """Whether it is like a map or a calibration, which is published once and often before the privacy topic speaks."""
    return is_carried(channel) and not is_bulky(channel.type)


class Gate:
    """Any thread may pause, resume and ask what is `in_force`. Its pauses are in monotonic time."""

    def __init__(self, file: PauseMemory, condition: PrivacyCondition | None) -> None:
        self._file, self.condition = file, condition
        self._lock = threading.RLock()
        self._requested = [replace(pause, begin=-FOREVER) for pause in file.state.requested]
        self._private = Pause(-FOREVER, FOREVER, condition.settings.topics, UNHEARD) if condition else None
        self._unheard = self._private  # until what arrived in it has been judged
        self._undecided = LatchedStore()
        self._before_first_verdict: Pause | None = None  # in wall time
        self._links: dict[str, Pause] = {}
        self._ended: list[Pause] = []
        self._stale: dict[str, Message] = {}  # by latched topic, its newest message if that was kept out
        self._first_seen: dict[str, tuple[Channel, int]] = {}
        self._waiting = EMPTY
        self._last: Reading | None = None

    @property
    def in_force(self) -> list[Pause]:
        with self._lock:
            pauses = self._open
            stale = tuple(topic for topic in sorted(self._stale) if not any(p.applies_to(topic) for p in pauses))
            return pauses + [Pause(-FOREVER, FOREVER, stale, LATCHED)] * bool(stale)

    def pause(self, topics: Sequence[str], now: Reading) -> None:
        with self._lock:
            known = {topic for pause in self._requested for topic in pause.topics}
            if new := tuple(topic for topic in dict.fromkeys(topics) if topic not in known):
                self._requested.append(Pause(now.steady, FOREVER, new, REQUEST))
                state = self._file.state
                self._file.state = replace(state, requested=(*state.requested, Pause(now.wall, FOREVER, new, REQUEST)))

    def resume(self, now: Reading) -> None:
        """Ends the requests, but not the privacy condition."""
        with self._lock:
            self._ended += [replace(pause, end=now.steady) for pause in self._requested]
            state = replace(self._file.state, requested=())
            for pause in self._file.state.requested:
                state = state.with_past(replace(pause, begin=min(pause.begin, now.wall), end=now.wall))
            self._requested, self._file.state = [], state

    def follow(self, condition: PrivacyCondition | None, latched: Sequence[Message], now: Reading) -> None:
        """Changes the condition. DDS will not send the `latched` messages again, nor those that were kept out."""
        with self._lock:
            old, self.condition = self.condition, condition
            if condition:
                heard = [old.newest] if old and old.newest else []
                held = *self._undecided.messages(), *self._stale.values()
                known = [m for m in (*latched, *held, *heard) if condition.watches(m.channel)]
                for message in known[-1:]:
                    condition.hear(message, now.steady)
            self._note_condition(now.steady + 1, now)

    def forget(self, topic: str) -> None:
        """For a topic that is no longer recorded."""
        with self._lock:
            self._stale.pop(topic, None)
            self._links.pop(topic, None)

    def hear(self, taken: Batch, reading: Reading, is_published: Callable[[str], bool] = bool) -> None:
        """Follows the privacy topic. Call it before `filter`, with every message that was received."""
        if not (condition := self.condition):
            return
        batch = taken.where(condition.watches)
        arrivals = self._steady(batch.rows["time"], reading).tolist()
        if has_publisher := is_published(condition.settings.topic):
            condition.note_publisher(is_published=True)
        for arrival, message in sorted(zip(arrivals, batch, strict=True), key=lambda pair: pair[0]):
            self._note_lapse(condition.lapse(arrival), reading)
            condition.hear(message, arrival)
            with self._lock:
                self._note_condition(arrival, reading)
        self._note_lapse(condition.lapse(reading.steady), reading)
        condition.note_publisher(is_published=has_publisher)
        self._note_lapse(reading.steady, reading)

    def filter(self, intake: Intake, reading: Reading) -> tuple[Intake, list[Pause]]:
        """Gives what may be recorded, and the pauses since the last call."""
        with self._lock:
            batch = Batch.of(intake.messages)
            if self._open or self._ended or self._waiting or self._file.state.past:
                batch = self._wait_for_condition(batch, reading)
                batch = self._wait_for_first_verdict(batch, reading)
                self._pause_links(batch)
                self._pause_late(intake.held_back, reading)
                batch = self._without_paused(batch, reading)
                lost, held_back = (
                    [s for s in part if not self._hides(s, reading)] for part in (intake.lost, intake.held_back)
                )
                intake = Intake(batch, lost, held_back)
            since, self._last = (self._last or reading).steady, reading
            pauses = [
                replace(pause, begin=max(pause.begin, since), end=min(pause.end, reading.steady))
                for pause in (*self._ended, *self.in_force)
                if pause.begin <= reading.steady and since <= pause.end
            ]
            self._ended = [pause for pause in self._ended if reading.steady - pause.end < _MEMORY]
            return intake, pauses

    @property
    def _open(self) -> list[Pause]:
        return [*self._requested, *filter(None, [self._private]), *self._links.values()]

    def _pauses_of(self, topic: str) -> list[Pause]:
        return [pause for pause in (*self._ended, *self._open) if pause.applies_to(topic)]

    def _note_lapse(self, time: int | None, reading: Reading) -> None:
        if time is not None:
            with self._lock:
                self._note_condition(time, reading)

    def _note_condition(self, time: int, reading: Reading) -> None:
        old, condition = self._private, self.condition
        new = (
            Pause(time, FOREVER, condition.settings.topics, condition.reason)
            if condition and condition.reason
            else None
        )
        if old and new and (old.topics, old.reason) == (new.topics, new.reason):
            return
        self._private = new
        state, offset = self._file.state, reading.steady - reading.wall
        if old:
            self._ended.append(ended := replace(old, end=max(time - 1, old.begin)))
            if old.reason != UNHEARD:
                state = state.with_past(replace(ended, begin=old.begin - offset, end=ended.end - offset))
            else:
                self._unheard = ended
                self._before_first_verdict = replace(ended, end=ended.end - offset)
                if new or state.private_since:  # the time before is private if the verdict on either side of it is
                    state = state.with_past(
                        replace(ended, begin=state.private_since or -FOREVER, end=ended.end - offset)
                    )
        if not new:
            state = replace(state, private_since=None)
        elif new.reason == CONDITION:
            state = replace(state, private_since=state.private_since or time - offset)
        elif new.reason == UNHEARD:
            self._unheard = new
        self._file.state = state

    def _steady(self, times: NDArray[Any], reading: Reading) -> NDArray[np.int64]:
        """If the wall clock has just stepped, each time belongs to the side that it is nearer to."""
        last = self._last or reading
        new, old = times + (reading.steady - reading.wall), times + (last.steady - last.wall)
        steady: NDArray[np.int64] = np.where(abs(old - reading.steady) < abs(new - reading.steady), old, new)
        return steady

    def _wait_for_condition(self, batch: Batch, reading: Reading) -> Batch:
        """What came while the topics were being taken may be later than a privacy message that was not taken yet."""
        waited, self._waiting = self._waiting, EMPTY
        if self.condition and batch:
            governed = Pause(0, 0, self.condition.settings.topics, "").applies_to
            is_early = batch.mask(lambda c: governed(c.topic)) & (
                self._steady(batch.rows["time"], reading) > reading.steady
            )
            if is_early.any():
                self._waiting, batch = Batch.of(iter(batch[is_early])), batch[~is_early]
        return Batch.join(waited, batch)

    def _wait_for_first_verdict(self, batch: Batch, reading: Reading) -> Batch:
        """Holds standing state until the privacy topic speaks, and then treats it as if it had just arrived."""
        if not (unheard := self._unheard):
            return batch

        def can_wait(channel: Channel) -> bool:
            is_requested = any(pause.applies_to(channel.topic) for pause in self._requested)
            return is_standing_state(channel) and unheard.applies_to(channel.topic) and not is_requested

        arrivals = self._steady(batch.rows["time"], reading)
        waits = batch.mask(can_wait) & (unheard.begin <= arrivals) & (arrivals <= unheard.end)
        for message in batch[waits]:
            self._undecided.add(message)
        if unheard.end == FOREVER:
            return batch[~waits]
        time = unheard.end + 1 + reading.wall - reading.steady
        decided = [message._replace(time=time) for message in self._undecided.messages()]
        self._unheard = None
        self._undecided = LatchedStore()
        return Batch.join(decided, batch[~waits])

    def _pause_links(self, batch: Batch) -> None:
        """A remapped link is recorded like any topic, and its sender repeats latched messages at any time."""
        for channel in batch.channels:
            if channel.type == HYPERFRAME_TYPE:
                self._links.setdefault(channel.topic, Pause(-FOREVER, FOREVER, (channel.topic,), LINK))

    def _pause_late(self, held_back: Sequence[Shortfall], reading: Reading) -> None:
        for late in held_back:
            begin, end = self._steady(np.array([late.begin, late.end]), reading).tolist()
            reached = max((pause.end for pause in self._pauses_of(late.topic) if pause.begin <= end), default=end)
            if begin <= reached < end:
                self._ended.append(Pause(reached + 1, end, (late.topic,), LATE))

    def _hides(self, shortfall: Shortfall, reading: Reading) -> bool:
        """Whether all of it lies in pauses, so that nothing is missing because of it."""
        begin, end = self._steady(np.array(sorted([shortfall.begin, shortfall.end])), reading).tolist()
        for pause in sorted(self._pauses_of(shortfall.topic), key=attrgetter("begin")):
            if pause.begin <= begin <= pause.end:
                begin = pause.end + 1
        return bool(begin > end)

    def _without_paused(self, batch: Batch, reading: Reading) -> Batch:
        if not batch:
            return batch
        arrivals, is_paused = self._steady(batch.rows["time"], reading), np.zeros(len(batch), bool)
        earliest = int(arrivals.min())
        pauses = [pause for pause in (*self._ended, *self._open) if pause.end >= earliest]
        for number, channel in enumerate(batch.channels):
            own = [pause for pause in pauses if pause.applies_to(channel.topic)]
            if (own or channel.latched_publishers) and len(rows := np.flatnonzero(batch.rows["channel"] == number)):
                for pause in own:
                    is_paused[rows] |= (pause.begin <= arrivals[rows]) & (arrivals[rows] <= pause.end)
                if channel.latched_publishers:
                    is_paused[rows] = self._check_latched(batch[rows], is_paused[rows], reading)
        kept = batch[~is_paused] if is_paused.any() else batch
        return Batch.of(iter(kept)) if 2 * kept.size < batch.size else kept  # copied, so that the blocks can go

    def _check_latched(self, batch: Batch, is_paused: NDArray[np.bool_], reading: Reading) -> NDArray[np.bool_]:
        """Adds those that were published in a pause. Only a channel's first messages can be that old."""
        channel, sent = batch.channels[batch.rows["channel"][0]], batch.rows["publish_time"]
        if self._first_seen.get(channel.topic, (None,))[0] is not channel:
            self._first_seen[channel.topic] = channel, reading.steady
        if reading.steady - self._first_seen[channel.topic][1] <= REDELIVERY_TIME:
            is_paused = is_paused | [self._file.state.was_paused(channel.topic, time) for time in sent.tolist()]
            if (unknown := self._before_first_verdict) and unknown.applies_to(channel.topic) and is_bulky(channel.type):
                is_paused |= (sent > 0) & (sent <= unknown.end)
        if is_paused.any():
            self._file.state = self._file.state.with_withheld(channel.topic, sent[is_paused].tolist())
        if is_paused[-1] and is_carried(channel):
            self._stale[channel.topic] = batch[len(batch) - 1]
        else:
            self._stale.pop(channel.topic, None)
        return is_paused
