"""Sums up the three processes in one state."""

from typing import NamedTuple

from smart_recorder.restorer.status.snapshot import Snapshot
from smart_recorder.runs.health import State

RECORDER_LIMIT = 2.5  # the rest of the promised 3 s is for the status to arrive
_TRIGGER_LIMIT = 3.0
_RESTORER_LIMIT = 4.0  # an idle restorer takes a step every 2 s
_STARTUP_TIME = 10.0


class Report(NamedTuple):
    """What a process last said, and when on the monotonic clock."""

    time: float
    error: str = ""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # worth showing, but no fault


def assess(
    *, now: float, started: float, recorder: Report | None, triggers: list[Report], restorer: Snapshot
) -> tuple[State, str]:
    if recorder is None and now - started < _STARTUP_TIME and not restorer.error:
        return State.STOPPED, "waiting for the recorder"
    errors = [restorer.error, recorder.error if recorder else ""]
    if recorder is None or now - recorder.time >= RECORDER_LIMIT:
        errors = [
            restorer.error,
            f"no word from the recorder for {now - (recorder.time if recorder else started):.0f} s",
        ]
    if any(errors):
        return State.FAILED, "; ".join(filter(None, errors))
    warnings = [*(recorder.warnings if recorder else ()), *restorer.warnings]
    if now - restorer.taken_at > _RESTORER_LIMIT:
        warnings.append(f"the restorer has been held up for {now - restorer.taken_at:.0f} s")
    for report in triggers:
        warnings += report.warnings if now - report.time <= _TRIGGER_LIMIT else [report.error]
    notes = [note for report in filter(None, [recorder, *triggers]) for note in report.notes] + list(restorer.notes)
    said = dict.fromkeys(warnings + notes)  # the recorder and a trigger node may find the same fault with a topic
    return State.DEGRADED if warnings else State.RECORDING, "; ".join(said)
