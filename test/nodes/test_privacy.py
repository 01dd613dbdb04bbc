import json
import os
import shutil
import signal
import time

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from smart_recorder import Reader
from smart_recorder.srv import Pause

from support import SECOND, independent, run, samples, wait_for
from support.robot import LATCHED, text
from support.udp import free_port, send

PROMISED = SECOND * 3 // 10


def call(robot, kind, name, **request):
    client = robot.node.create_client(kind, f"/smart_recorder/{name}")
    assert client.wait_for_service(40)
    answer = client.call_async(kind.Request(**request))
    wait_for(answer.done, f"an answer from {name}")
    return answer.result()


def test_what_is_paused_reaches_no_file_through_a_crash_and_a_removed_folder(robot):
    port, diagnostics = free_port(), robot.listen(DiagnosticArray, "/diagnostics")
    process = robot.record(
        "triggers: [{type: drive_event, topic: /notes, backward_time: 0, forward_time: 0}]\n"
        f"unclean_shutdown: {{enabled: false}}\nudp: [{{port: {port}, address: 127.0.0.1}}]\n"
        "privacy: {topics: ['/cam/*'], topic: /zone, when: msg.data}\nspool: {codec: none}"
    )
    zone, latched = robot.publisher("/zone", Bool, LATCHED), robot.publisher("/notes", qos=LATCHED, subscribers=2)
    sent, _ = robot.count_up("/cam/front")
    robot.wait_for_status(lambda s: s.message == "paused /cam/* until the privacy topic speaks", "the pause")

    assert not call(robot, Pause, "pause", topics=["/cam/"]).success
    result = run("pause", "--topics", "/notes", "/udp/*")
    assert (result.returncode, "paused /notes, /udp/* on request" in result.stdout) == (0, True)
    latched.publish(text("SECRET"))
    assert robot.wait_for_events(1)[0]["description"] == "withheld, since a watched topic was paused"
    wait_for(lambda: any("/notes" in v.value for v in diagnostics[-1].status[0].values if v.key == "paused"), "it")
    os.kill(process.nodes()["recorder"], signal.SIGKILL)
    shutil.rmtree(robot.output, ignore_errors=True)
    outside = time.time_ns()
    zone.publish(Bool(data=False))
    robot.wait_for_status(lambda s: s.message == "paused /notes, /udp/* on request", "the restarted recorder")
    send(port, [b"SECRET"] * 10)
    robot.wait_until_caught_up("/cam/front", sent)

    before = len(sent) - 1
    zone.publish(Bool(data=True))
    inside = time.time_ns()
    robot.wait_for_status(lambda s: "by the privacy condition" in s.message, "the condition")
    facts = json.loads(run("status", "--json").stdout)
    assert (facts["state"], facts["paused"], facts["lost"], facts["dropped"]) == ("recording", True, 0, 0)
    assert "by the privacy condition" in call(robot, Trigger, "resume").message
    send(port, [b"PUBLIC"] * 10)
    robot.wait_until_written(f"/udp/port_{port}", 1)
    robot.event(60, 0)
    wait_for(lambda: any(event["trigger"] == "test" for event in independent.events(robot.output)), "the event")
    process.stop()

    stored = b"".join(path.read_bytes() for path in robot.output.rglob("*") if path.is_file())
    assert (b"SECRET" in stored, b"PUBLIC" in stored) == (False, True)
    images = Reader(robot.output / "spool", strict=False).messages("/cam/front")
    numbers = [int(samples.STORE.deserialize_cdr(m.data, "std_msgs/msg/String").data) for m in images]
    assert outside - PROMISED < sent[numbers[0]] and sent[numbers[-1]] < inside + PROMISED
    assert numbers == list(range(numbers[0], numbers[-1] + 1)) and numbers[-1] >= before - 1
    reasons = {pause["reason"] for pause in independent.clip_json(independent.clips(robot.output)[-1])["pauses"]}
    assert reasons >= {"request", "condition", "latched"}
