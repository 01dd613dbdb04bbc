"""Tells a trigger node which of its messages the recorder keeps out, so that no event quotes them."""

import zlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from operator import attrgetter

from smart_recorder.clips.pauses import UNHEARD, Pause
from smart_recorder.config.schema import Privacy
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.recorder.gate import REDELIVERY_TIME
from smart_recorder.recorder.pause_file import PauseFile
from smart_recorder.recorder.privacy_condition import PrivacyCondition

_LONGEST_DELAY = 5 * SECOND  # of a message that DDS holds back; a longer one means that the sender's clock is wrong
_MEMORY = 30 * SECOND  # for a pause that has ended


class TriggerPrivacy:
    """It reads requests from the recorder's file, which is written before `pause` returns. Its times are wall time."""

    def __init__(self, file: PauseFile, settings: Privacy | None) -> None:
        self._file = file
        self._condition = PrivacyCondition(settings) if settings else None
        self._private = Pause(-FOREVER, FOREVER, settings.topics, UNHEARD) if settings else None
        self._steady = 0
        self._ended: dict[Pause, int] = {}  # each with the steady time at which that was noticed
        self._first_seen: dict[Channel, int] = {}
        self._paused: set[tuple[str, int]] = set()
        self._paused_before: set[tuple[str, int]] = set()

    def watches(self, topic: str) -> bool:
        return self._condition is not None and topic == self._condition.settings.topic

    def reconfigure(self, settings: Privacy | None, latched: Iterable[Message], now: int) -> None:
        """DDS will not send the `latched` messages again."""
        old = self._condition
        if settings != (old.settings if old else None):
            self._condition = new = PrivacyCondition(settings) if settings else None
            known = [*latched, *([old.newest] if old and old.newest else [])]
            if new and (newest := next((m for m in reversed(known) if new.watches(m.channel)), None)):
                new.hear(newest, now)
            self._note_condition(now)

    def judge(
        self, messages: Collection[Message] | Batch, steady: int, is_published: Callable[[str], bool] = bool
    ) -> None:
        """Takes messages with their times of arrival. `is_paused` then knows them, whatever times they are given."""
        before, self._steady = self._file.state, steady
        self._ended = {pause: noticed for pause, noticed in self._ended.items() if steady - noticed < _MEMORY}
        self._file.refresh()
        state, condition = self._file.state, self._condition
        if not (condition or self._ended or state.requested or state.past):
            return
        if state is not before:
            self._ended |= dict.fromkeys(set(state.past) - set(before.past), steady)
        # A pause that was known before holds even if the clock has been set back since.
        requested = [replace(p, begin=-FOREVER) if p in before.requested else p for p in state.requested]
        if self._private:
            self._private = replace(self._private, begin=min([self._private.begin, *(m.time for m in messages)]))
        if condition and condition.newest:
            condition.note_publisher(is_published=is_published(condition.settings.topic))
            self._note_condition(min((message.time for message in messages), default=condition.newest.time))
        for message in sorted(messages, key=attrgetter("time")):
            if condition and (silent_since := condition.lapse(message.time)) is not None:
                self._note_condition(silent_since)
            if condition and condition.watches(message.channel):
                condition.hear(message, message.time)
                self._note_condition(message.time)
            if self._was_paused(message, [*requested, *filter(None, [self._private]), *self._ended]):
                self._paused.add(_key(message))

    def is_paused(self, message: Message) -> bool:
        return any(_key(message) in keys for keys in (self._paused, self._paused_before) if keys)

    def forget(self) -> None:
        """Keeps what was judged since the last call, since a time line may hold a message until its next window."""
        self._paused_before, self._paused = self._paused, set()

    def _was_paused(self, message: Message, pauses: list[Pause]) -> bool:
        channel = message.channel
        arrived, sent = message.time, message.publish_time or message.time
        if channel.latched_publishers and self._is_new(channel):
            if self._file.state.was_paused(channel.topic, sent):
                return True
        elif not 0 <= arrived - sent <= _LONGEST_DELAY:
            sent = arrived
        during = (p for p in pauses if p.begin <= arrived <= p.end or p.begin <= sent <= p.end)
        return any(pause.applies_to(channel.topic) for pause in during)

    def _is_new(self, channel: Channel) -> bool:
        """Whether DDS may still hand over its latched messages."""
        return self._steady - self._first_seen.setdefault(channel, self._steady) <= REDELIVERY_TIME

    def _note_condition(self, time: int) -> None:
        old, condition = self._private, self._condition
        topics = condition.settings.topics if condition and condition.reason else None
        if topics != (old.topics if old else None):
            self._private = Pause(time, FOREVER, topics, condition.reason) if condition and topics else None
            if old:
                self._ended[replace(old, end=time - 1)] = self._steady


def _key(message: Message) -> tuple[str, int]:
    return message.channel.topic, message.publish_time or zlib.crc32(message.data)
