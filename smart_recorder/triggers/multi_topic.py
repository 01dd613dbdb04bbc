"""A trigger that watches several topics."""

from dataclasses import dataclass
from typing import Any

from smart_recorder.core.options import Topic
from smart_recorder.messages.definitions import MessageType
from smart_recorder.triggers.base import Firing, Trigger

TOPIC_INPUT = "msg"  # the name under which `topic` is an input


@dataclass(kw_only=True)
class MultiTopicTrigger(Trigger):
    """A class of its own, so that its names cannot clash with those in a user's subclass of Trigger."""

    inputs: dict[str, Topic] | None = None

    def bind_input(self, name: str, message_type: MessageType) -> None:
        """Called in place of `bind`, for each input."""

    def on_input(self, now: int, name: str, message: Any) -> Firing | list[Firing] | None:
        """Called in place of `on_message`, with the messages of all inputs in the order of their times."""
        return None


def inputs_of(trigger: Trigger) -> dict[str, str]:
    """The topics that any trigger watches, by name. One may be a glob."""
    own: dict[str, str] = {TOPIC_INPUT: trigger.topic} if trigger.topic else {}
    return {**own, **(trigger.inputs or {})} if isinstance(trigger, MultiTopicTrigger) else own
