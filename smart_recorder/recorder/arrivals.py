"""What one take from the subscriptions gives."""

from collections.abc import Sequence
from typing import NamedTuple

from smart_recorder.core.model import Message
from smart_recorder.core.units import FOREVER


class Shortfall(NamedTuple):
    """A number of a topic's messages, and the wall times between which they were sent and should have arrived."""

    topic: str
    messages: int
    begin: int
    end: int


class Intake(NamedTuple):
    """The messages that were `held_back` have come now, but late, as after DDS has repaired a loss."""

    messages: Sequence[Message] = ()
    lost: Sequence[Shortfall] = ()
    held_back: Sequence[Shortfall] = ()
    waiting_since: int = FOREVER  # the arrival of the oldest message that still waits for its definition
