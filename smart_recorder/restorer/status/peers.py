"""What a restorer knows of the vehicle's other recorders."""

from smart_recorder.core.computers import computer_of
from smart_recorder.runs.health import State

_SILENT_AFTER = 4.0


class Peers:
    """Times are on the monotonic clock. A recorder that falls silent stays a peer, since it may still be recording."""

    def __init__(self, vehicle: str) -> None:
        self.vehicle = vehicle  # its name in the config, which may be empty
        self.vehicle_of: dict[str, str] = {}  # likewise, by tag
        self.ever_heard: set[str] = set()
        self._last_heard: dict[str, float] = {}

    def hear(self, tag: str, now: float, state: int) -> None:
        self.ever_heard.add(tag)
        replaced = [other for other in self.silent(now) if computer_of(other) == computer_of(tag)]
        for other in (tag, *replaced):
            self._last_heard.pop(other, None)
        if state not in (State.STOPPED, State.TERMINATING):
            self._last_heard[tag] = now

    @property
    def computers(self) -> tuple[str, ...]:
        """Names those that owe a part of each event. One whose config names another vehicle does not."""
        tags = (tag for tag in self._last_heard if not self.vehicle or self.vehicle_of.get(tag) in ("", self.vehicle))
        return tuple(sorted(map(computer_of, tags)))

    def live(self, now: float) -> list[str]:
        return sorted(tag for tag, time in self._last_heard.items() if now - time < _SILENT_AFTER)

    def silent(self, now: float) -> list[str]:
        return sorted(self._last_heard.keys() - self.live(now))
