"""Follows the topic of the `privacy` key, live and offline. Whatever it cannot tell counts as private."""

from collections.abc import Callable
from typing import Any

from smart_recorder.clips.pauses import CONDITION, FAULT, UNHEARD
from smart_recorder.config.schema import Privacy
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import absolute_topic
from smart_recorder.core.units import SECOND
from smart_recorder.messages.definitions import MessageType, standard_types
from smart_recorder.triggers.expression.syntax import parse

_SHORTEST_SILENCE, _MISSED_BEATS = 2 * SECOND, 5
_STREAM_REPEATS, _STREAM_TIME = 3, 2 * SECOND  # a topic that repeats its verdict this often and this long is a stream


class PrivacyCondition:
    """`reason` is why the topics are paused, and empty if they are not. No `fault` quotes a message."""

    def __init__(self, settings: Privacy) -> None:
        self.settings = settings
        self._verdict: bool | str | None = None
        self._is_published = True
        self._is_outdated = False
        self._heard_at = self._unchanged_since = self._repeats = 0
        self._period = 0  # of a stream; 0 for a topic that speaks only of changes
        self.newest: Message | None = None
        self._tree = parse(settings.when)
        self._channel: Channel | None = None
        self._holds: Callable[[Message], bool | None] | str = ""
        standard_types()  # loading the decoder takes too long to do between two windows

    @property
    def fault(self) -> str:
        if self._verdict is not None and not self._is_published:
            return f"privacy: nobody publishes {self.settings.topic} any more"
        if self._verdict is not None and self._is_outdated:
            return f"privacy: {self.settings.topic} has fallen silent"
        return f"privacy: {self._verdict}" if isinstance(self._verdict, str) else ""

    @property
    def reason(self) -> str:
        if self._verdict is None:
            return UNHEARD
        return FAULT if self.fault else CONDITION if self._verdict else ""

    def watches(self, channel: Channel) -> bool:
        return absolute_topic(channel.topic) == self.settings.topic

    def hear(self, message: Message, time: int) -> None:
        """`time` is its arrival, on the clock that `lapse` is given."""
        self.newest = message
        if message.channel != self._channel:
            self._channel, self._holds = message.channel, self._bind(message.channel)
        verdict = self._holds if isinstance(self._holds, str) else self._evaluate(self._holds, message)
        if verdict == self._verdict and not self._is_outdated:
            self._repeats += 1
        else:
            self._repeats = 0
            self._unchanged_since = time
        if message.channel.latched_publishers:
            self._period = 0
        elif self._repeats >= _STREAM_REPEATS and time - self._unchanged_since >= _STREAM_TIME:
            self._period = (time - self._unchanged_since) // self._repeats
        self._verdict = verdict
        self._heard_at = time
        self._is_outdated = False

    def lapse(self, now: int) -> int | None:
        """Returns the time at which a stream fell silent, once. DDS takes 20 s to notice a killed publisher."""
        deadline = self._heard_at + max(_SHORTEST_SILENCE, _MISSED_BEATS * self._period)
        if not self._period or self._is_outdated or now <= deadline:
            return None
        self._is_outdated = True
        return deadline

    def note_publisher(self, *, is_published: bool) -> None:
        """A verdict ends with its publisher, and a new one has to speak for itself."""
        if self._is_published and not is_published:
            self._is_outdated = True
            self._period = 0
        self._is_published = is_published

    def _bind(self, channel: Channel) -> Callable[[Message], bool | None] | str:
        from smart_recorder.triggers.expression.program import compile_verdict

        try:
            message_type = MessageType(channel)
            verdict = compile_verdict(self._tree, message_type)
        except Exception as error:
            return str(error) if isinstance(error, InputError) else f"'when' raised {type(error).__name__}"
        previous: Any = None

        def holds(message: Message) -> bool | None:
            nonlocal previous
            before, previous = previous, message_type.decode(message.data)
            return verdict(previous, before)

        return holds

    def _evaluate(self, holds: Callable[[Message], bool | None], message: Message) -> bool | str:
        try:
            verdict = holds(message)
        except InputError as error:
            return str(error)
        except ValueError:
            return f"a message on {self.settings.topic} cannot be decoded"
        except Exception as error:
            return f"'when' raised {type(error).__name__}"
        return f"'when' needs a value that the message on {self.settings.topic} lacks" if verdict is None else verdict
