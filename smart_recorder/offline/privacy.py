"""The `privacy` key, applied to a finished recording."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.clips.pauses import FAULT, LATCHED, LINK, UNHEARD, Pause
from smart_recorder.config.schema import Privacy
from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import HYPERFRAME_TYPE
from smart_recorder.core.units import FOREVER
from smart_recorder.recorder.gate import REDELIVERY_TIME, is_standing_state
from smart_recorder.recorder.privacy_condition import PrivacyCondition


class SourcePrivacy:
    """What the live recorder would have kept out of this source. With no settings, that is nothing."""

    def __init__(self, source: Storage, settings: Privacy | None) -> None:
        self.pauses: list[Pause] = []
        self.warnings: list[str] = []
        self._private: list[Pause] = []
        self._begins: list[int] = []
        self._governed: set[str] = set()
        self._links: set[str] = set()
        self._redelivered: set[tuple[str, int]] = set()
        self._standing: set[tuple[str, int]] = set()  # kept, though from before the privacy topic spoke
        if settings:
            self._private = list(self._follow(source, PrivacyCondition(settings)))
            self._begins = [pause.begin for pause in self._private]
            self._governed = {c.topic for c in source.counts if self._private[0].applies_to(c.topic)}
            self._links = {channel.topic for channel in source.counts if channel.type == HYPERFRAME_TYPE}
            self._standing = self._standing_state(source)
            links = (Pause(-FOREVER, FOREVER, (topic,), LINK) for topic in sorted(self._links))
            self.pauses = [*self._private, *links, *self._check_latched(source)]
            if not self._governed:
                self.warnings.append(f"privacy: no topic of the source matches {', '.join(settings.topics)}")

    def keeps_out(self, channel: Channel, time: int) -> bool:
        if channel.topic in self._links:
            return True
        if channel.topic not in self._governed or (channel.topic, time) in self._standing:
            return False
        return bool(self._pause_at(time)) or (channel.topic, time) in self._redelivered

    def public(self, messages: Iterable[Message]) -> Iterable[Message]:
        return (m for m in messages if not self.keeps_out(m.channel, m.time)) if self.pauses else messages

    def public_part(self, batch: Batch) -> Batch:
        """The batch need not have the messages' bytes."""
        if not self.pauses:
            return batch
        is_out = batch.mask(lambda channel: channel.topic in self._governed or channel.topic in self._links)
        doubtful = batch.rows[is_out][["channel", "time"]].tolist()
        is_out[is_out] = [self.keeps_out(batch.channels[number], time) for number, time in doubtful]
        return batch[~is_out]

    def _pause_at(self, time: int) -> Pause | None:
        pause = self._private[bisect_right(self._begins, time) - 1]
        return pause if time <= pause.end else None

    def _follow(self, source: Storage, condition: PrivacyCondition) -> Iterator[Pause]:
        settings, damage = condition.settings, len(source.damage)
        pause = Pause(-FOREVER, FOREVER, settings.topics, UNHEARD)
        pauses = []
        for time in _changes(source, condition):
            if condition.fault and condition.fault not in self.warnings:
                self.warnings.append(condition.fault)
            if condition.reason != pause.reason:
                pauses.append(replace(pause, end=max(pause.begin, time - 1)))
                pause = Pause(time, FOREVER, settings.topics, condition.reason)
        if not condition.newest:
            self.warnings.append(f"privacy: {settings.topic} never appears in the source, so its topics are left out")
        if len(source.damage) > damage:
            self.warnings.append(f"privacy: messages of {settings.topic} may be damaged, so its topics are left out")
            pauses, pause = [], Pause(-FOREVER, FOREVER, settings.topics, FAULT)
        return (pause for pause in (*pauses, pause) if pause.reason)

    @property
    def _starts_public(self) -> bool:
        unheard = self._private[0]
        return unheard.end < FOREVER and not self._pause_at(unheard.end + 1)

    def _standing_state(self, source: Storage) -> set[tuple[str, int]]:
        """Finds the maps and calibrations that are in force when the first verdict comes, if that is public."""
        channels = [c for c in source.counts if c.topic in self._governed and is_standing_state(c)]
        state = LatchedStore()
        if channels and self._starts_public:
            for message in source.messages(selecting(channels, -FOREVER, self._private[0].end)):
                state.add(message)
        return {(message.channel.topic, message.time) for message in state.messages()}

    def _was_private(self, channel: Channel, published: int) -> bool:
        pause = self._pause_at(published)
        if pause is self._private[0] and self._starts_public:
            return not is_standing_state(channel)
        return bool(pause)

    def _check_latched(self, source: Storage) -> Iterator[Pause]:
        """Finds those that were published in a pause, and gives the times in which a topic's state is missing."""
        latched = [c for c in source.counts if c.topic in self._governed and (c.latched_publishers or is_carried(c))]
        firsts: dict[Channel, int] = {}
        stale_since: dict[str, int] = {}
        for channel, time, _, published, _ in source.messages(selecting(latched)) if latched else ():
            if (
                time - firsts.setdefault(channel, time) <= REDELIVERY_TIME
                and published
                and self._was_private(channel, published)
            ):
                self._redelivered.add((channel.topic, time))
            if self.keeps_out(channel, time):
                if is_carried(channel):
                    stale_since[channel.topic] = pause.end + 1 if (pause := self._pause_at(time)) else time
            elif (since := stale_since.pop(channel.topic, time)) < time:
                yield Pause(since, time - 1, (channel.topic,), LATCHED)
        yield from (Pause(since, FOREVER, (topic,), LATCHED) for topic, since in stale_since.items() if since < FOREVER)


def _changes(source: Storage, condition: PrivacyCondition) -> Iterator[int]:
    """Takes the condition through the source, and stops at each time at which its reason may have changed."""
    for message in source.messages(selecting(filter(condition.watches, source.counts))):
        if (silent_since := condition.lapse(message.time)) is not None:
            yield silent_since
        condition.hear(message, message.time)
        yield message.time
    if (silent_since := condition.lapse(source.end)) is not None:
        yield silent_since
