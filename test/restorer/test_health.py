from smart_recorder.restorer.status.health import Report, assess
from smart_recorder.restorer.status.snapshot import Snapshot
from smart_recorder.runs.health import State


def test_a_fault_that_two_nodes_report_is_said_once():
    recorder, trigger = Report(0, warnings=("a", "b")), Report(0, warnings=("b", "c"))
    verdict = assess(now=0, started=0, recorder=recorder, triggers=[trigger], restorer=Snapshot())
    assert verdict == (State.DEGRADED, "a; b; c")
