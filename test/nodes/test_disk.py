import itertools
import os
import sys
import time

import pytest

from support import SECOND, independent, wait_for

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray

from smart_recorder.msg import RecorderStatus

from support import faults
from support.robot import texts


@pytest.mark.parametrize("state", [faults.FULL, faults.STALLED], ids=["full", "stalled"])
def test_a_bad_disk_costs_only_counted_large_messages_and_then_recovers(robot, state):
    disk = faults.Faults(robot.folder, robot.output)
    recorder = robot.record("topics: {large: [/large]}\nspool: {max_queue: 2MB, codec: none}", env=disk.env)
    diagnostics = robot.listen(DiagnosticArray, "/diagnostics")
    (small, stop_small), (large, stop_large) = (
        robot.count_up("/small"),
        robot.count_up("/large", 0.05, " " + "x" * 50_000),
    )
    robot.wait_until_written("/large", 5)
    robot.event(30, 60)
    robot.wait_for_events(1)

    disk.set(disk=state)
    until = time.monotonic() + 5
    failed = robot.wait_for_status(lambda status: status.state == status.FAILED, "the failure")
    wait_for(lambda: time.monotonic() > until and robot.counts("/large").dropped, "five seconds, and a drop")
    assert {status.state for status in robot.statuses[robot.statuses.index(failed) :]} == {RecorderStatus.FAILED}
    assert ("No space left" if state == faults.FULL else "stalled") in failed.message
    disk.set(disk=faults.WORKING)
    robot.wait_for_status(lambda status: status.state == status.DEGRADED and "dropping" in status.message, "the drops")
    robot.wait_until_written("/large", robot.counts("/large").written + 10)
    stop_small(), stop_large()
    wait_for(
        lambda: (c := robot.counts("/large")).written + c.dropped == c.received == len(large), "the books to close"
    )
    dropped = robot.counts("/large").dropped
    wait_for(lambda: any(f"dropped {dropped}," in v.value for v in diagnostics[-1].status[0].values), "the diagnostics")
    recorder.stop()

    assert texts(robot.continuous, "/small") == list(map(str, range(len(small))))
    assert max(after - before for before, after in itertools.pairwise(small)) < SECOND
    (clip,) = independent.clips(robot.output)
    report = independent.clip_json(clip)["topics"]["/large"]
    assert (report["received"], report["dropped"], report["kept"]) == (len(large), dropped, len(texts(clip, "/large")))
    assert not independent.clip_json(clip)["complete"]


def test_the_quota_holds_across_runs_and_on_clip_gets_each_clip(robot):
    handed = robot.folder / "handed"
    command = [sys.executable, "-c", f"import sys; open('{handed}', 'a').write(sys.argv[1] + ' ')"]
    quota = 1_170_000  # midway between three clips and four, since the small topics grow with the time taken
    config = f"topics: {{large: [/large]}}\noutput: {{max_size: {quota}}}\non_clip: {command}"
    names = []
    for events in (["bumper"], ["a", "b", "c"]):
        recorder, publisher = robot.record(config), robot.publisher("/large")
        for count, name in enumerate(events, 1):
            begin = time.time_ns()
            publisher.publish(b"\0\1\0\0" + os.urandom(300_000))
            robot.wait_until_written("/large", count)
            now = time.time_ns()
            robot.event((now - begin) / SECOND, 0, now, trigger=name, priority=100 * (name == "bumper"))
            names.append(name)
            wait_for(lambda: handed.exists() and len(handed.read_text().split()) == len(names), "on_clip")
        recorder.stop()
    assert [path.rpartition("_")[2] for path in handed.read_text().split()] == names
    assert [clip.name.rpartition("_")[2] for clip in independent.clips(robot.output)] == ["bumper", "b", "c"]
    assert sum(path.stat().st_size for path in robot.output.glob("2*/**/*") if path.is_file()) <= quota
    assert f"output.max_size: deleted {handed.read_text().split()[1]}" in recorder.output
