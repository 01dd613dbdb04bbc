import json
import os
import signal
import time

import pytest

from support import SECOND, independent, spec_store, wait_for

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray, KeyValue

from smart_recorder.msg import RecorderStatus

from support import faults
from support.robot import texts


def check_failure_and_recovery(robot, disk, state, cause):
    before = robot.counts("/large").dropped
    disk.set(disk=state)
    failed = robot.wait_for_status(lambda status: cause in status.message, "the failure")
    since, received = robot.statuses.index(failed), robot.counts("/small").received
    wait_for(lambda: robot.counts("/large").dropped > before, "a drop")
    wait_for(lambda: robot.counts("/small").received > received + 75, "the publisher and the recorder to go on")
    assert {status.state for status in robot.statuses[since:]} == {RecorderStatus.FAILED}
    disk.set(disk=faults.WORKING)
    since = len(robot.statuses)
    wait_for(lambda: any(s.state == s.DEGRADED and "dropping" in s.message for s in robot.statuses[since:]), "recovery")
    robot.wait_until_written("/large", robot.counts("/large").written + 5)


def test_a_full_or_stalled_disk_costs_only_counted_large_messages_and_then_recovers(robot):
    disk = faults.Faults(robot.folder, robot.output)
    recorder = robot.record("topics: {large: [/large]}\nspool: {max_queue: 2MB, codec: none}", env=disk.env)
    diagnostics = robot.listen(DiagnosticArray, "/diagnostics")
    (small, stop_small), (large, stop_large) = (
        robot.count_up("/small"),
        robot.count_up("/large", 0.05, " " + "x" * 50_000),
    )
    robot.wait_until_written("/large", 5)
    robot.event(90, 150)
    robot.wait_for_events(1)

    check_failure_and_recovery(robot, disk, faults.FULL, "cannot write the spool: No space left")
    check_failure_and_recovery(robot, disk, faults.STALLED, "the spool's disk has stalled")
    stop_small(), stop_large()
    wait_for(
        lambda: (c := robot.counts("/large")).written + c.dropped == c.received == len(large), "the books to close"
    )
    robot.wait_until_written("/small", len(small))
    dropped = robot.counts("/large").dropped
    wait_for(lambda: any(f"dropped {dropped}," in v.value for v in diagnostics[-1].status[0].values), "the diagnostics")
    recorder.stop()

    assert texts(robot.continuous, "/small") == list(map(str, range(len(small))))
    (clip,) = independent.clips(robot.output)
    report = independent.clip_json(clip)["topics"]["/large"]
    assert (report["received"], report["dropped"], report["kept"]) == (len(large), dropped, len(texts(clip, "/large")))
    assert not independent.clip_json(clip)["complete"]


def test_the_quota_holds_across_runs_and_on_clip_gets_each_clip(robot):
    handed = robot.folder / "handed"
    command = ["sh", "-c", f"echo $0 >> {handed}"]
    quota = 1_000_000  # room for three clips. The periodic topics are left out, as they grow with the time taken
    topics = "{large: [/large], exclude: [/diagnostics, /rosout, /parameter_events, /smart_recorder/*]}"
    config = f"topics: {topics}\noutput: {{max_size: {quota}}}\non_clip: {command}"
    names = []
    for events in (["bumper"], ["a", "b", "c"]):
        recorder, publisher = robot.record(config), robot.publisher("/large")
        for count, name in enumerate(events, 1):
            begin = time.time_ns()
            publisher.publish(b"\0\1\0\0" + os.urandom(260_000))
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


def test_a_clip_arrives_in_a_folder_store_and_a_stuck_uploader_does_not_hold_up_the_stop(robot):
    pytest.importorskip("obstore")
    diagnostics = robot.listen(DiagnosticArray, "/diagnostics")
    recorder = robot.record("triggers: []\nupload: {to: store, max_rate: 10MB/s}")
    robot.count_up("/small")
    robot.wait_until_written("/small", 10)
    robot.event(0.5, 0)
    (clip,) = robot.wait_for_clips(1)
    uploaded = KeyValue(key="uploaded_clips", value="1")
    wait_for(lambda: diagnostics and uploaded in diagnostics[-1].status[0].values, "the upload")
    os.kill(recorder.nodes()["uploader"], signal.SIGSTOP)
    recorder.stop()
    assert "killing" not in recorder.output
    assert json.loads((robot.output / ".state/health.json").read_text())["state"] == "stopped"
    spec_store.check_clips(robot.folder / "store", [clip], robot.folder / "copy")
