"""Tells when what a trigger says may come from a paused message, which must reach no file."""

from smart_recorder.core.units import FOREVER, nanoseconds
from smart_recorder.triggers.base import Trigger
from smart_recorder.triggers.condition import Condition
from smart_recorder.triggers.emergency_mode import EmergencyMode
from smart_recorder.triggers.mean_shift import MeanShift
from smart_recorder.triggers.registry import BUILT_IN

WITHHELD = "withheld, since a watched topic was paused"


class Exposure:
    """A paused message counts until enough newer ones of its topic have come, and then for a time."""

    def __init__(self, trigger: Trigger) -> None:
        self._messages, self._seconds = _memory(trigger)
        self.awaited: dict[str, int] = {}  # by topic, the number of newer messages that are still to come
        self._until = -FOREVER

    def note(self, now: int, topic: str, is_paused: bool) -> None:
        """Call it before the trigger gets the message."""
        if is_paused and self._messages:
            self.awaited[topic] = self._messages
        elif topic in self.awaited:
            self.awaited[topic] -= 1
            if not self.awaited[topic]:
                del self.awaited[topic]
                self._until = now + nanoseconds(self._seconds) if self._seconds else now - 1

    def covers(self, time: int) -> bool:
        return bool(self.awaited) or time <= self._until


def _memory(trigger: Trigger) -> tuple[int, float]:
    """For how many messages, and how many seconds after those, it can quote a message."""
    if not trigger.needs_content:
        return 0, 0
    if type(trigger) not in BUILT_IN.values():
        return 2, trigger.backward_time
    if isinstance(trigger, MeanShift):
        return (2 * trigger.window_samples, 0) if trigger.window_samples else (1, 2 * trigger.window)
    if isinstance(trigger, Condition):  # an item that is no longer listed still fires after `hold`
        return 1 + trigger.uses_previous, trigger.hold if trigger.for_each else 0
    return 1 + isinstance(trigger, EmergencyMode), 0
