"""When a node that has ended is started again. Both launchers follow this."""

from smart_recorder.core.backoff import Backoff

NODES = ("recorder", "trigger", "restorer")
UPLOADER = "uploader"
UPLOADER_STOP_LIMIT = 3.0  # for its last heartbeat, once the others have stopped; the network may hang
BAD_INPUT = 2

_HEALTHY_TIME = 10.0
_STARTUP_TIME = 60.0


class RestartPolicy:
    """For one node. Times are seconds on a steady clock."""

    def __init__(self, verb: str, now: float) -> None:
        self.is_essential = verb not in ("trigger", UPLOADER)  # their faults must not stop the recording
        self._started = now
        self._backoff = Backoff(first=0.5, longest=10.0)

    def delay_after_exit(self, status: int, now: float) -> float | None:
        """None if the node refused its input at its first start. Input that was good once may be good again."""
        lifetime = now - self._started
        if status == BAD_INPUT and not self._backoff.failures and lifetime < _STARTUP_TIME:
            return None
        if lifetime >= _HEALTHY_TIME:
            self._backoff.reset()
        delay = self._backoff.fail(now)
        self._started = now + delay
        return delay
