"""One running trigger, with a clock of its own that waits for the messages of its topics."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from smart_recorder.core import options
from smart_recorder.core.errors import InputError
from smart_recorder.core.redaction import HIDDEN, without_url_credentials
from smart_recorder.core.units import FOREVER
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, MultiTopicTrigger, Trigger, inputs_of
from smart_recorder.triggers.condition import Condition
from smart_recorder.triggers.exposure import WITHHELD, Exposure
from smart_recorder.triggers.registry import BUILT_IN

_SHORTEST_SECRET = 4  # hiding shorter values would garble the text around them
_NO_FIELD = "no message so far has had the field"
_MAX_QUEUED = 50_000


class Outcome(NamedTuple):
    """Where lanes leave their results. `faults` and `working` go by the trigger's name."""

    fire: Callable[[Trigger, Firing, int], None]
    faults: dict[str, str]
    working: set[str]


class Lane:
    """Its trigger sees messages in the order of their times, and never sees time go back."""

    def __init__(self, trigger: Trigger, outcome: Outcome) -> None:
        self.trigger, self._outcome = trigger, outcome
        self.is_timed = type(trigger).on_time is not Trigger.on_time
        self.topics: dict[str, list[str]] = {}  # each with its names as an input
        for name, topic in inputs_of(trigger).items():
            self.topics.setdefault(topic, []).append(name)
        self.blind_until = -FOREVER  # up to this time, messages may have been lost
        self._clock = -FOREVER
        self._types: dict[str, MessageType] = {}
        self._unfit: set[str] = set()
        self._unheard = set(self.topics)
        self._awaited: dict[str, set[str]] = {}  # by topic: the undeclared JSON fields that no message has had yet
        self._queue: list[tuple[int, int, str, Any, bool, bool]] = []
        self._order = itertools.count()
        self._exposure = Exposure(trigger)

    def bind(self, topic: str, get_type: Callable[[], MessageType]) -> bool:
        """Whether the trigger fits the topic's type."""
        while self._queue and topic in self._types:  # they are of the type before
            self._deliver_next()
        try:
            if self.trigger.needs_content:
                self._bind(topic, get_type())
        except Exception as error:
            self._unfit.add(topic)
            self._note(error)
            return False
        if topic in self._unfit:  # it did not fit before, as when a definition comes late
            self._unfit.remove(topic)
            self._outcome.faults.pop(self.trigger.name, None)
        return True

    def _bind(self, topic: str, message_type: MessageType) -> None:
        self._types[topic] = message_type
        for known in self._types.values():
            known.assumed = set()
        for name in self.topics[topic]:
            self.trigger.bind_input(name, message_type)
        self._awaited = {name: known.assumed for name, known in self._types.items() if known.assumed}

    def put(self, due: int, topic: str, content: Any, is_old: bool, is_paused: bool) -> None:
        """With several topics, a message waits for `advance`, since another topic may bring an earlier one."""
        if len(self.topics) == 1:
            self._deliver(due, topic, content, is_old, is_paused)
        else:
            heapq.heappush(self._queue, (due, next(self._order), topic, content, is_old, is_paused))
            if len(self._queue) > _MAX_QUEUED:
                self._deliver_next()

    def advance(self, now: int) -> None:
        """All messages up to `now` must have been put."""
        while self._queue and self._queue[0][0] <= now:
            self._deliver_next()
        self._pass_time(now)

    def _deliver_next(self) -> None:
        due, _, topic, content, is_old, is_paused = heapq.heappop(self._queue)
        self._deliver(due, topic, content, is_old, is_paused)

    def _pass_time(self, now: int) -> None:
        if now <= self._clock:
            return
        before, self._clock = self._clock, now
        try:
            if before < self.blind_until:
                self.trigger.on_gap()
                if self.blind_until < now:
                    self._fire(self.trigger.on_time(self.blind_until), self.blind_until)
            if self.is_timed:
                self._fire(self.trigger.on_time(now), now)
        except Exception as error:
            self._note_failure(error)

    def _deliver(self, due: int, topic: str, content: Any, is_old: bool, is_paused: bool) -> None:
        self._pass_time(due)
        trigger, now, has_fired = self.trigger, self._clock, False
        if is_paused or self._exposure.awaited:
            self._exposure.note(now, topic, is_paused)
        try:
            for name in self.topics[topic]:
                if is_old and isinstance(trigger, Condition):
                    trigger.expect_old_message(name)
                if found := trigger.on_input(now, name, content):
                    has_fired = self._fire([found] if isinstance(found, Firing) else found, now)
        except Exception as error:
            self._note_failure(error)
            return
        if topic in self._awaited:
            self._check_fields(topic, content)
        self._unheard.discard(topic)
        if has_fired or not (self._unheard or self._awaited):
            self._outcome.working.add(trigger.name)

    def _fire(self, firings: Iterable[Firing | None], now: int) -> bool:
        found = [firing for firing in firings if firing]
        for firing in found:
            is_exposed = self._exposure.covers(now if firing.time is None else firing.time)
            told = firing._replace(description=self.trigger.description or WITHHELD, value=None)
            self._outcome.fire(self.trigger, told if is_exposed else firing, now)
        return bool(found)

    def _check_fields(self, topic: str, content: object) -> None:
        """Without a schema, only the messages can show that a field's name is misspelled."""
        from smart_recorder.messages.decoders.json import keys_in

        awaited, faults = self._awaited[topic], self._outcome.faults
        awaited.difference_update(keys_in(content))
        if awaited:
            faults[self.trigger.name] = f"{_NO_FIELD} '{min(awaited)}' on {topic}"
            return
        del self._awaited[topic]
        if not self._awaited and faults.get(self.trigger.name, "").startswith(_NO_FIELD):
            del faults[self.trigger.name]

    def _note(self, error: Exception) -> None:
        self._outcome.faults[self.trigger.name] = _describe(error, self.trigger)

    def _note_failure(self, error: Exception) -> None:
        """An error in a running trigger may quote a message."""
        if self._exposure.covers(self._clock):
            self._outcome.faults[self.trigger.name] = f"raised {type(error).__name__}; its text is {WITHHELD}"
        else:
            self._note(error)


def _describe(error: Exception, trigger: Trigger) -> str:
    """Faults are logged and recorded, so they must not quote the keys of a user's own class."""
    text = str(error) if isinstance(error, InputError) else f"raised {type(error).__name__}: {error}"
    if type(trigger) in BUILT_IN.values():
        return text
    base = MultiTopicTrigger if isinstance(trigger, MultiTopicTrigger) else Trigger
    for field in options.option_names(trigger).values():
        value = None if field.name in base.__dataclass_fields__ else getattr(trigger, field.name, None)
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        for item in items:
            if isinstance(item, str) and len(item) >= _SHORTEST_SECRET:
                text = text.replace(item, HIDDEN)
    return without_url_credentials(text)
