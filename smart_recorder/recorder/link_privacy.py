"""Makes the link's sender keep out what the recorders keep out.

Each recorder publishes its rules, and the sender applies them with a gate of its own. It does not wait to be told
that the condition holds, since the recorder hears of that no sooner than the sender does.
"""

import logging
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from functools import partial

from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.clips.pauses import FAULT, Pause
from smart_recorder.config.schema import Config, Privacy
from smart_recorder.core.batch import EMPTY, Batch
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import PAUSE_RULES_TOPIC, is_own
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.messages.definitions import MessageType
from smart_recorder.recorder.arrivals import Intake
from smart_recorder.recorder.gate import Gate
from smart_recorder.recorder.neighbours import DISCOVERY_TIME
from smart_recorder.recorder.pause_file import PauseMemory, PauseState, saved_requests
from smart_recorder.recorder.pause_rules import PauseRules, read_rules
from smart_recorder.recorder.privacy_condition import PrivacyCondition
from smart_recorder.spool.timeline import Reading

log = logging.getLogger(__name__)

_LONGEST_DELAY = 30 * SECOND  # of the rules on their way
_MAX_PAST = 400


def _read_rules(message: Message) -> PauseRules:
    try:
        return read_rules(MessageType(message.channel).decode(message.data).data)
    except (ValueError, AttributeError, InputError):
        log.error("%s cannot be read, so every topic is paused", message.channel.topic)
        return PauseRules(PauseState((Pause(-FOREVER, FOREVER, ("*",), FAULT),)))


class _Follower:
    """A gate that follows one recorder. Its last rules hold while that recorder is away."""

    def __init__(self, state: PauseState) -> None:
        self._memory = PauseMemory(state)
        self._requested = state.requested
        self.gate = Gate(self._memory, None)

    def follow(self, state: PauseState, privacy: Privacy | None, latched: list[Message], now: Reading) -> None:
        if not set(self._requested) <= set(state.requested):
            self.gate.resume(now)
        self._requested = state.requested
        for pause in state.requested:
            age = min(max(0, now.wall - pause.begin), _LONGEST_DELAY)
            self.gate.pause(pause.topics, _earlier(now, age))
        own = self._memory.state
        past = tuple(dict.fromkeys([*own.past, *state.past]))[-_MAX_PAST:]
        self._memory.state = replace(own, past=past, withheld=own.withheld | state.withheld)
        if privacy != (self.gate.condition and self.gate.condition.settings):
            since = (
                now if self.gate.condition else _earlier(now, _LONGEST_DELAY)
            )  # a first one covers all that is unsent
            self.gate.follow(PrivacyCondition(privacy) if privacy else None, latched, since)


def _is_under(prefix: str, channel: Channel) -> bool:
    return channel.topic.startswith(prefix)


def _earlier(now: Reading, age: int) -> Reading:
    return Reading(now.wall - age, now.steady - age)


class LinkPrivacy:
    """The robot's own recorders rule over every topic, and any other over those in its namespace. All must agree."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._followers: dict[tuple[str, str], _Follower] = {}  # by namespace and tag
        self._heard: dict[str, set[str]] = defaultdict(set)  # the recorders' sessions, by the topic of their rules
        self._latched = LatchedStore()  # of what has passed, since a later condition may watch it
        self._waiting = LatchedStore()
        self._started: int | None = None
        self._logged = ""

    @property
    def condition_topics(self) -> set[str]:
        conditions = (follower.gate.condition for follower in self._followers.values())
        return {condition.settings.topic for condition in conditions if condition}

    def watches(self, topic: str) -> bool:
        return is_own(topic, PAUSE_RULES_TOPIC) or topic in self.condition_topics

    def filter(self, intake: Intake, reading: Reading, published: Mapping[str, int]) -> Batch:
        """Nothing passes until each recorder in the graph has been heard. Latched messages wait for that.

        `published` has the number of publishers of each topic that has any.
        """
        batch = Batch.of(intake.messages)
        if self._started is None:
            self._started = reading.steady
        for message in batch.where(lambda channel: is_own(channel.topic, PAUSE_RULES_TOPIC)):
            rules = _read_rules(message)
            self._heard[message.channel.topic].add(rules.session)
            self._follow(message.channel.topic.removesuffix(PAUSE_RULES_TOPIC), rules, reading)
        is_unheard = any(
            is_own(topic, PAUSE_RULES_TOPIC) and len(self._heard[topic]) < count for topic, count in published.items()
        )
        if is_unheard or reading.steady - self._started < DISCOVERY_TIME:
            for message in batch.where(lambda channel: is_carried(channel) or channel.topic in self.condition_topics):
                self._waiting.add(message)
            return EMPTY
        own = self._config.namespace
        if all(namespace != own for namespace, _ in self._followers):
            self._follow(own, PauseRules(PauseState(saved_requests(own))), reading)
        before_batch = int(batch.rows["time"].min(initial=reading.wall))
        waited = [message._replace(time=before_batch) for message in self._waiting.messages()]
        self._waiting = LatchedStore()
        return self._through_gates(intake._replace(messages=Batch.join(waited, batch)), reading, published)

    def _follow(self, namespace: str, rules: PauseRules, reading: Reading) -> None:
        """Rules that name no recorder only stand in until one speaks."""
        key = namespace, rules.recorder
        stand_in = self._followers.pop((namespace, ""), None)
        if key not in self._followers:
            self._followers[key] = stand_in or _Follower(rules.state)
        privacy = rules.privacy or (self._config.privacy if namespace == self._config.namespace else None)
        self._followers[key].follow(rules.state, privacy, self._latched.messages(), reading)

    def _through_gates(self, intake: Intake, reading: Reading, published: Container[str]) -> Batch:
        taken = batch = Batch.of(intake.messages)
        for message in taken.where(is_carried):
            self._latched.add(message)
        for (namespace, _), follower in self._followers.items():
            scope = "/" if namespace == self._config.namespace else f"{namespace}/"
            is_governed = batch.mask(partial(_is_under, scope))
            follower.gate.hear(taken, reading, published.__contains__)
            passed, _ = follower.gate.filter(intake._replace(messages=batch[is_governed]), reading)
            batch = Batch.join(batch[~is_governed], passed.messages)
        self._log(pause for follower in self._followers.values() for pause in follower.gate.in_force)
        return batch

    def _log(self, pauses: Iterable[Pause]) -> None:
        if (text := "; ".join(map(str, pauses))) != self._logged:
            self._logged = text
            log.info("%s", text or "resumed")
