"""When a node that has ended is started again. Both launchers follow this."""

NODES = ("recorder", "trigger", "restorer")
UPLOADER = "uploader"
UPLOADER_STOP_LIMIT = 1.0  # it may be waiting for the network, and loses nothing by being killed
BAD_INPUT = 2

_FIRST_DELAY, _LONGEST_DELAY = 0.5, 10.0
_HEALTHY_TIME = 10.0
_STARTUP_TIME = 60.0


class RestartPolicy:
    """For one node. Times are seconds on a steady clock."""

    def __init__(self, verb: str, now: float) -> None:
        self.is_essential = verb not in ("trigger", UPLOADER)  # their faults must not stop the recording
        self._started = now
        self._delay = 0.0

    def delay_after_exit(self, status: int, now: float) -> float | None:
        """None if the node refused its input at its first start. Input that was good once may be good again."""
        lifetime = now - self._started
        if status == BAD_INPUT and not self._delay and lifetime < _STARTUP_TIME:
            return None
        is_repeated = self._delay and lifetime < _HEALTHY_TIME
        self._delay = min(2 * self._delay, _LONGEST_DELAY) if is_repeated else _FIRST_DELAY
        self._started = now + self._delay
        return self._delay
