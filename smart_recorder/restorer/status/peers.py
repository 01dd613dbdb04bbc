"""What a restorer knows of the vehicle's other recorders."""

from smart_recorder.core.computers import computer_of
from smart_recorder.runs.health import State

_SILENT_AFTER = 4.0


class Peers:
    """Times are on the monotonic clock. A recorder that falls silent stays a peer, since it may still be recording."""

    def __init__(self) -> None:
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
        return tuple(sorted(map(computer_of, self._last_heard)))

    def live(self, now: float) -> list[str]:
        return sorted(tag for tag, time in self._last_heard.items() if now - time < _SILENT_AFTER)

    def silent(self, now: float) -> list[str]:
        return sorted(self._last_heard.keys() - self.live(now))
