"""The state of a recorder, as the status, the heartbeat and the fleet's page all tell it."""

import contextlib
import json
import time
from dataclasses import asdict, dataclass
from enum import IntEnum
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.typed_json import from_json

HEALTH_FILE = Path(".state/health.json")  # below the output folder; the restorer writes it for the uploader
HEALTH_PERIOD = 5.0

_HEALTH_LIFE = 6 * HEALTH_PERIOD
_STOP_NOTICE = 1.5  # how much later than the uploader the restorer may notice a stop
_UNREPORTED = "the recorder's state is not being reported: it has ended without a stop, hangs, or cannot write"


class State(IntEnum):
    """The numbers are those of the RecorderStatus message."""

    STOPPED = 0
    RECORDING = 1
    DEGRADED = 2
    FAILED = 3
    TERMINATING = 4

    @classmethod
    def named(cls, name: str) -> "State | None":
        return cls.__members__.get(name.upper())

    @property
    def is_running(self) -> bool:
        """Whether it has not been told to stop, so that more reports are due."""
        return self not in (State.STOPPED, State.TERMINATING)

    def needs_attention(self, message: str) -> bool:
        """While it records, any message does, such as that of a pause."""
        return bool(message) if self == State.RECORDING else self.is_running


@dataclass(frozen=True)
class Health:
    """`state` is the name of a State in lower case, or empty. `time` is on the monotonic clock, which never steps."""

    state: str = ""
    message: str = ""
    free_disk: int | None = None
    time: float = 0.0
    history: float | None = None  # how many seconds back it reaches


def write_health(root: Path, health: Health) -> None:
    path = root / HEALTH_FILE
    with contextlib.suppress(OSError):  # not synced, since it means nothing after a power cut
        (draft := path.with_suffix(".new")).write_text(json.dumps(asdict(health)))
        draft.replace(path)


def read_health(root: Path) -> Health:
    try:
        health = from_json(Health, files.read_object(root / HEALTH_FILE))
    except DamageError:
        return Health()
    state = State.named(health.state)
    if state in (None, State.STOPPED) or abs(time.monotonic() - health.time) <= _HEALTH_LIFE:
        return health
    return Health(State.FAILED.name.lower(), _UNREPORTED)


def await_stop(root: Path, limit: float) -> None:
    """Waits for up to `limit` seconds while a recorder that was told to stop finishes its clips."""
    begin = time.monotonic()
    while (state := State.named(read_health(root).state)) not in (None, State.STOPPED):
        if time.monotonic() - begin > (limit if state == State.TERMINATING else _STOP_NOTICE):
            return
        time.sleep(0.05)
