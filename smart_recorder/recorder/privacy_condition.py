"""Follows the topic of the `privacy` key, live and offline. Whatever it cannot tell counts as private."""

from collections.abc import Callable
from typing import Any

from smart_recorder.clips.pauses import CONDITION, FAULT, UNHEARD
from smart_recorder.config.schema import Privacy
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import absolute_topic
from smart_recorder.messages.definitions import MessageType, standard_types
from smart_recorder.triggers.expression.syntax import parse


class PrivacyCondition:
    """`reason` is why the topics are paused, and empty if they are not. No `fault` quotes a message."""

    def __init__(self, settings: Privacy) -> None:
        self.settings, self.reason, self.fault = settings, UNHEARD, ""
        self.newest: Message | None = None
        self._tree = parse(settings.when)
        self._channel: Channel | None = None
        self._holds: Callable[[Message], bool | None] | str = ""
        standard_types()  # loading the decoder takes too long to do between two windows

    def watches(self, channel: Channel) -> bool:
        return absolute_topic(channel.topic) == self.settings.topic

    def hear(self, message: Message) -> None:
        self.newest = message
        if message.channel != self._channel:
            self._channel, self._holds = message.channel, self._bind(message.channel)
        verdict = self._holds if isinstance(self._holds, str) else self._evaluate(self._holds, message)
        self.fault = f"privacy: {verdict}" if isinstance(verdict, str) else ""
        self.reason = FAULT if self.fault else CONDITION if verdict else ""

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
