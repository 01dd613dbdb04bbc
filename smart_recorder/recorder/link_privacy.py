"""Makes the link's sender keep out what the recorders keep out.

Each recorder publishes its rules, and the sender applies them with a gate of its own. It does not wait to be told
that the condition holds, since the recorder hears of that no sooner than the sender does.
"""

import json
import logging
from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial

from smart_recorder.clips.latched import LatchedStore, is_carried
from smart_recorder.clips.pauses import FAULT, Pause
from smart_recorder.config.schema import Config, Privacy
from smart_recorder.core.batch import EMPTY, Batch
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.options import Topic
from smart_recorder.core.topics import PAUSE_RULES_TOPIC, is_own
from smart_recorder.core.typed_json import load_json
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.messages.definitions import MessageType
from smart_recorder.recorder.arrivals import Intake
from smart_recorder.recorder.gate import Gate
from smart_recorder.recorder.neighbours import DISCOVERY_TIME
from smart_recorder.recorder.pause_file import PauseMemory, PauseState, saved_requests
from smart_recorder.recorder.privacy_condition import PrivacyCondition
from smart_recorder.spool.timeline import Reading

log = logging.getLogger(__name__)

_LONGEST_DELAY = 30 * SECOND  # of the rules on their way
_MAX_PAST = 400


@dataclass(frozen=True)
class PauseRules:
    """A recorder's pauses and the keys of its `privacy`, which are empty if it has none."""

    state: PauseState
    topic: str = ""
    when: str = ""
    topics: tuple[str, ...] = ()


def rules_text(state: PauseState, privacy: Privacy | None) -> str:
    return json.dumps(asdict(PauseRules(state, **(asdict(privacy) if privacy else {}))))


def _read_rules(message: Message) -> tuple[PauseState, Privacy | None]:
    try:
        rules = load_json(PauseRules, MessageType(message.channel).decode(message.data).data.encode())
        return rules.state, Privacy(Topic(rules.topic), rules.when, rules.topics) if rules.topic else None
    except (ValueError, AttributeError, RecursionError, DamageError, InputError):
        log.error("%s cannot be read, so every topic is paused", message.channel.topic)
        return PauseState((Pause(-FOREVER, FOREVER, ("*",), FAULT),)), None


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
    """The robot's own recorder rules over every topic, and any other over those in its namespace."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._followers: dict[str, _Follower] = {}
        self._heard: set[str] = set()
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

    def filter(self, intake: Intake, reading: Reading, published: set[str]) -> Batch:
        """Nothing passes until each recorder in the graph has been heard. Latched messages wait for that."""
        batch = Batch.of(intake.messages)
        if self._started is None:
            self._started = reading.steady
        for message in batch.where(lambda channel: is_own(channel.topic, PAUSE_RULES_TOPIC)):
            self._heard.add(message.channel.topic)
            self._follow(message.channel.topic.removesuffix(PAUSE_RULES_TOPIC), *_read_rules(message), reading)
        is_unheard = any(is_own(topic, PAUSE_RULES_TOPIC) for topic in published - self._heard)
        if is_unheard or reading.steady - self._started < DISCOVERY_TIME:
            for message in batch.where(lambda channel: is_carried(channel) or channel.topic in self.condition_topics):
                self._waiting.add(message)
            return EMPTY
        if (namespace := self._config.namespace) not in self._followers:
            self._follow(namespace, PauseState(saved_requests(namespace)), None, reading)
        before_batch = int(batch.rows["time"].min(initial=reading.wall))
        waited = [message._replace(time=before_batch) for message in self._waiting.messages()]
        self._waiting = LatchedStore()
        return self._through_gates(intake._replace(messages=Batch.join(waited, batch)), reading, published)

    def _follow(self, namespace: str, state: PauseState, privacy: Privacy | None, reading: Reading) -> None:
        if namespace not in self._followers:
            self._followers[namespace] = _Follower(state)
        if namespace == self._config.namespace:
            privacy = privacy or self._config.privacy
        self._followers[namespace].follow(state, privacy, self._latched.messages(), reading)

    def _through_gates(self, intake: Intake, reading: Reading, published: Container[str]) -> Batch:
        taken = batch = Batch.of(intake.messages)
        for message in taken.where(is_carried):
            self._latched.add(message)
        for namespace, follower in self._followers.items():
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
