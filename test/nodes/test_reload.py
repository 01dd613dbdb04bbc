import os
import signal

import pytest
import yaml

pytest.importorskip("rclpy")

from std_msgs.msg import Bool

from support import independent, run, wait_for
from support.launchers import LAUNCHERS
from support.robot import texts

SPAN = "when: msg.data, backward_time: 90, forward_time: 0"
KEPT = f"- {{type: condition, name: kept, topic: /a, cooldown: 600, {SPAN}}}\n"
ADDED = f"- {{type: condition, name: added, topic: /b, {SPAN}}}\n"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_reload_reaches_every_node_with_no_gap_and_a_bad_file_none(robot, launcher):
    process = robot.record(f"topics: {{exclude: [/new]}}\ntriggers:\n{KEPT}", launcher=launcher)
    config = robot.folder / "config.yaml"
    sent, stop_sending = robot.count_up("/steady")
    old, new = robot.publisher("/old"), robot.publisher("/new", subscribers=0)
    a = robot.publisher("/a", Bool, subscribers=2)
    a.publish(Bool(data=True))
    robot.wait_for_events(1)

    config.write_text(f"topics: {{exclude: [/old]}}\nmax_clip_time: 200\ntriggers:\n{ADDED}{KEPT}")
    result = run("reload")
    assert (result.returncode, result.stdout.splitlines()) == (
        0,
        ["reloaded topics.exclude, triggers", "not applied, since these keys need a restart: max_clip_time"],
    )
    wait_for(lambda: (old.get_subscription_count(), new.get_subscription_count()) == (0, 1), "the new topic lists")
    b = robot.publisher("/b", Bool, subscribers=2)
    for publisher, value in (a, False), (a, True), (b, True):
        publisher.publish(Bool(data=value))
    assert [event["trigger"] for event in robot.wait_for_events(2)] == ["kept", "added"]

    config.write_text("triggers: []\ntopics: {exclud: [/steady]}")
    result = run("reload")
    assert (result.returncode, "config.yaml, line 2: unknown key" in result.stderr) == (2, True)
    os.kill(process.nodes()["trigger"], signal.SIGKILL)
    wait_for(lambda: b.publish(Bool(data=True)) or len(independent.events(robot.output)) == 3, "the new trigger node")
    stop_sending()
    robot.wait_until_written("/steady", len(sent))
    process.stop()

    assert texts(robot.continuous, "/steady") == list(map(str, range(len(sent))))
    assert texts(independent.clips(robot.output)[-1], "/steady")[0] == "0"
    infos = independent.decoded(robot.continuous, "/smart_recorder/static_info")
    saved = (robot.output / ".state/config.yaml").read_text()
    configs = [yaml.safe_load(text) for text in (*(info.software.recorder_config for info in infos), saved)]
    assert [(len(c["triggers"]), c["max_clip_time"]) for c in configs] == [(1, 300), (2, 300), (2, 300)]
