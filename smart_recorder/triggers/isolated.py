"""Runs a user's trigger in a process of its own, since nothing less can end a call that blocks in C."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections import deque
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from smart_recorder.core import options
from smart_recorder.core.model import Message
from smart_recorder.core.processes import start_module
from smart_recorder.triggers.base import Firing, Trigger
from smart_recorder.triggers.lane import Lane, Outcome
from smart_recorder.triggers.registry import BUILT_IN

# In seconds.
CALL_LIMIT = 10.0
_HELD_UP_AFTER = 2.0
_START_LIMIT = 60.0
_LAG_LIMIT = 60.0
_LIVE_FINISH_LIMIT = 1.0
_CHECK_PERIOD = 0.05

MEMORY_LIMIT = 10**9  # on top of what it holds once it is built
_BACKLOG_LIMIT = 256 << 20
_STEP_OVERHEAD = 1000  # which also bounds how many small steps wait
_HELD_UP = f"has been busy with one call for more than {_HELD_UP_AFTER:g} s"


class Step(NamedTuple):
    """A message that is due at `time`, or without one only that time."""

    time: int
    blind_until: int
    topic: str = ""
    message: Message | None = None
    is_paused: bool = False


class Reply(NamedTuple):
    """The process sends one after a firing, after its last step, and often enough to show that it lives."""

    firings: list[tuple[Firing, int]]
    fault: str
    is_working: bool
    is_done: bool


class _RunawayError(Exception):
    """Its text says why the trigger is cut off."""


def can_isolate(trigger: Trigger) -> bool:
    """Whether it is a user's class that another process can import."""
    kind = type(trigger)
    return kind not in BUILT_IN.values() and "<locals>" not in kind.__qualname__ and _is_importable(kind.__module__)


def _is_importable(module: str) -> bool:
    """Whether its name leads to its file, which is not so for a script or for a module that was loaded by its path."""
    parts, folders, origin = module.split("."), None, None
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    for count in range(1, len(parts) + 1):
        specs = (finder.find_spec(".".join(parts[:count]), folders) for finder in finders)
        if not (spec := next(filter(None, specs), None)):
            return False
        folders, origin = list(spec.submodule_search_locations or ()), spec.origin
    return module != "__main__" and origin == getattr(sys.modules.get(module), "__file__", "")


class IsolatedLane(Lane):
    """A thread passes its steps on to the process. Live, no step waits for that; offline, none is dropped."""

    def __init__(self, trigger: Trigger, outcome: Outcome, *, is_live: bool) -> None:
        super().__init__(trigger, outcome)
        self.cut_off = ""  # the cause
        self._is_live = is_live
        self._changed = threading.Condition()
        self._steps: list[Step] = []
        self._backlog = 0
        self._waiting_since = 0.0
        self._is_finishing = False
        self._is_closed = False
        self._firings: deque[tuple[Firing, int]] = deque()
        self._fault = ""
        self._is_working = False
        self._memory_limit = sys.maxsize
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def bind(self, topic: str, get_type: object) -> bool:
        """The process does that, at the first message."""
        return True

    def forward(self, due: int, topic: str, message: Message, is_paused: bool) -> None:
        message = message._replace(data=bytes(message.data))
        self._send(Step(due, self.blind_until, topic, message, is_paused), len(message.data))

    def advance(self, now: int) -> None:
        self._send(Step(now, self.blind_until), 0)

    def collect(self) -> None:
        """Hands on what the process has said so far."""
        name = self.trigger.name
        while self._firings:
            self._outcome.fire(self.trigger, *self._firings.popleft())
        if fault := f"was cut off, since it {self.cut_off}" if self.cut_off else self._fault:
            self._outcome.faults[name] = fault
        else:
            self._outcome.faults.pop(name, None)
        if self._is_working or self.cut_off:
            self._outcome.working.add(name)

    def finish(self) -> None:
        """Lets the process work off its steps, and ends it."""
        with self._changed:
            self._is_finishing = True
            self._changed.notify_all()
        self._thread.join(_LIVE_FINISH_LIMIT if self._is_live else None)
        self.close()
        self.collect()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._steps = []
            self._changed.notify_all()

    def _send(self, step: Step, size: int) -> None:
        with self._changed:
            if not self._is_live:
                self._changed.wait_for(lambda: self._backlog < _BACKLOG_LIMIT // 8 or self._is_closed)
            if self._is_closed:
                return
            if not self._steps:
                self._waiting_since = time.monotonic()
                self._changed.notify_all()
            self._steps.append(step)
            self._backlog += size + _STEP_OVERHEAD
            if self._is_live and (
                self._backlog > _BACKLOG_LIMIT or time.monotonic() - self._waiting_since > _LAG_LIMIT
            ):
                self.cut_off = "cannot keep up with its messages"
                self.close()

    def _take_steps(self) -> list[Step]:
        """Returns none once the lane has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._steps or self._is_finishing or self._is_closed)
            steps, self._steps = self._steps, []
            self._backlog = 0
            self._changed.notify_all()
        return steps

    def _run(self) -> None:
        try:
            self._run_process()
        except _RunawayError as error:
            self.cut_off = str(error)
        except Exception as error:  # its keys may be of a kind that cannot be sent, and their values may be secret
            self.cut_off = f"could not be run ({type(error).__name__})"
        finally:
            self.close()

    def _run_process(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            process = start_module("smart_recorder.triggers.host", [str(theirs.fileno())], pass_fds=[theirs.fileno()])
        keys = {key.name: getattr(self.trigger, key.name) for key in options.option_names(self.trigger).values()}
        try:
            ours.send(sys.path)
            ours.send((type(self.trigger), keys))
            self._await_done(ours, process, _START_LIMIT)
            self._memory_limit = _resident_size(process) + MEMORY_LIMIT
            while steps := self._take_steps():
                ours.send(steps)
                self._await_done(ours, process, CALL_LIMIT)
        except (EOFError, ConnectionError):
            raise _RunawayError(f"ended its process with status {process.wait(CALL_LIMIT)}") from None
        finally:
            process.kill()
            process.wait()
            ours.close()

    def _await_done(self, connection: Connection, process: subprocess.Popen[bytes], limit: float) -> None:
        waited = 0.0  # counted and not read from a clock, so that a time in which we were stopped too is left out
        while not self._is_closed:
            if _resident_size(process) > self._memory_limit:
                raise _RunawayError(f"grew by more than {MEMORY_LIMIT / 1e9:g} GB of memory")
            if connection.poll(_CHECK_PERIOD):
                firings, self._fault, self._is_working, is_done = connection.recv()
                self._firings += firings
                if is_done:
                    return
                waited = 0.0
            elif (waited := waited + _CHECK_PERIOD) > limit:
                raise _RunawayError(f"did not return from a call in {limit:g} s")
            elif waited > _HELD_UP_AFTER and limit == CALL_LIMIT:
                self._fault = _HELD_UP


def _resident_size(process: subprocess.Popen[bytes]) -> int:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
