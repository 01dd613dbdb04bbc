import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import COMMAND, SECOND, independent, run, wait_for

pytest.importorskip("rclpy")

from smart_recorder import msg

from support.faults import Faults, preloading
from support.launchers import LAUNCHERS
from support.robot import LATCHED, text, texts

CONFIG = """
topics: {large: [/large]}
output: {segment_time: 2}
spool: {segment_time: 1%s}
unclean_shutdown: {backward_time: 1}
"""


def numbers(bag, topic):
    return [int(value) for value in texts(bag, topic)]


def check_all_but_the_last_second(found, sent, killed):
    assert found == list(range(found[0], found[-1] + 1))
    assert found[-1] + 1 >= sum(time < killed - SECOND for time in sent)


def test_a_power_cut_loses_at_most_the_last_second(robot):
    faults = Faults(robot.folder, robot.output)
    recorder = robot.record(CONFIG % "", env=faults.env)
    (small, stop_small), (large, stop_large) = robot.count_up("/small"), robot.count_up("/large", 0.05)
    robot.wait_until_written("/small", 80)
    event = robot.event(1.5, 90, trigger="pending")
    robot.wait_for_events(1)
    robot.wait_until_written("/small", len(small) + 10)
    killed = robot.wait_until_caught_up("/small", small)
    recorder.kill()
    stop_small(), stop_large()
    faults.discard_unsynced()

    copy = shutil.copytree(robot.output, robot.folder / "copy")
    assert run("finish", copy).returncode == 0
    again = robot.record("triggers: []\nmax_backward_time: 1")
    robot.wait_for_clips(1)
    again.stop()
    for output in (copy, robot.output):  # completed by finish, and by the next start
        crashed = independent.runs(output)[0]
        (clip,) = independent.clips(output)
        assert [event["trigger"] for event in independent.events(crashed)] == ["pending", "unclean_shutdown"]
        check_all_but_the_last_second(numbers(crashed / "continuous", "/small"), small, killed)
        check_all_but_the_last_second(numbers(clip, "/large"), large, killed)
        assert numbers(crashed / "continuous", "/small")[0] == 0
        assert numbers(clip, "/large")[0] <= sum(time < event - 1.5 * SECOND for time in large)
        assert independent.clip_json(clip)["cut_short"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_node_is_restarted_and_the_run_goes_on(robot, launcher):
    robot.publisher("/description", qos=LATCHED, subscribers=0).publish(text("robot"))
    recorder = robot.record(CONFIG % "", launcher=launcher)
    sent, stop = robot.count_up("/small")
    robot.wait_until_written("/small", 20)
    for verb in ("restorer", "trigger", "recorder"):
        victim, killed = recorder.nodes()[verb], robot.wait_until_caught_up("/small", sent)
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda verb=verb, victim=victim: recorder.nodes().get(verb, victim) != victim, f"a new {verb}")
    assert robot.wait_for_events(1)[0]["trigger"] == "unclean_shutdown"
    robot.publisher("/after").publish(text("back"))
    robot.wait_until_written("/after", 1)
    robot.publisher("/smart_recorder/drive_event", msg.DriveEvent, subscribers=2).publish(msg.DriveEvent())
    robot.wait_for_events(2)
    robot.wait_until_caught_up("/small", sent)
    stop()
    wait_for(lambda: robot.newest_spooled("/small") == len(sent) - 1, "the last message")
    recorder.stop()

    found = numbers(robot.continuous, "/small")
    before = [number for number in found if sent[number] < killed]
    check_all_but_the_last_second(before, sent, killed)
    assert (before[0], found[-1], found) == (0, len(sent) - 1, sorted(set(found)))
    assert texts(robot.continuous, "/description") == ["robot"]
    assert any(clip.name.endswith("unclean_shutdown") for clip in independent.clips(robot.output))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_node_is_restarted_although_the_saved_config_was_damaged(robot, launcher):
    recorder = robot.record(launcher=launcher)
    (robot.output / ".state/config.yaml").write_text("nonsense: 1")
    os.kill(recorder.nodes()["recorder"], signal.SIGKILL)
    wait_for(lambda: recorder.output.count("recording to") == 2, "the restarted recorder")
    assert "nonsense" not in (robot.output / ".state/config.yaml").read_text()


def test_dds_that_blocks_at_the_end_changes_no_result(robot):
    library, stuck = robot.folder / "stuck.so", 'int rmw_shutdown(void) { write(2, "stuck\\n", 6); for (;;) pause(); }'
    compiler = ["cc", "-shared", "-fPIC", "-include", "unistd.h", "-o", library, "-x", "c", "-"]
    subprocess.run(compiler, input=stuck, text=True, check=True)
    env = {"LD_PRELOAD": preloading(library)}
    # Each of them gives DDS 5 s, so they are all left to wait side by side.
    refused = robot.start(*COMMAND, "mark", "--timeout", 0.1, env=env)
    wait_for(lambda: "stuck" in refused.output, "the refusal")
    recorder = robot.record(env=env)
    marked = robot.start(*COMMAND, "mark", "noise", env=env)
    wait_for(lambda: "stuck" in marked.output, "the mark")
    recorder.stop()
    assert (refused.popen.wait(40), "no recorder" in refused.output) == (2, True)
    assert marked.popen.wait(40) == 0
    assert independent.events(robot.output)[0]["id"] in marked.output.splitlines()
    assert recorder.output.count("stuck") == 3
    assert len(independent.clips(robot.output)) == 1


def test_a_trigger_that_raises_degrades_the_status_and_the_others_go_on(robot):
    (robot.folder / "faulty.py").write_text(
        "from smart_recorder import Trigger\nclass Faulty(Trigger):\n    def on_message(self, now, message): 1 / 0\n"
    )
    path = os.pathsep.join(filter(None, [str(robot.folder), os.environ.get("PYTHONPATH")]))
    triggers = "{type: 'faulty:Faulty', topic: /a}, {type: drive_event, topic: /a}, {type: regular_interval, period: 1}"
    robot.record(f"triggers: [{triggers}]", env={"PYTHONPATH": path})
    robot.publisher("/a", subscribers=2).publish(text("hello"))

    def fired():
        return {event["trigger"]: event["description"] for event in independent.events(robot.output)}

    wait_for(lambda: fired().keys() == {"drive_event", "regular_interval"}, "a trigger on a message, and one on time")
    assert fired()["drive_event"] == "hello"
    robot.wait_for_status(lambda s: "ZeroDivisionError" in s.message and s.state == s.DEGRADED, "the fault")


@pytest.fixture
def ram_disk():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder, "spool")


def test_with_a_ram_disk_sensor_data_reaches_storage_only_at_an_event(robot, ram_disk):
    faults = Faults(robot.folder, robot.output)
    robot.publisher("/description", qos=LATCHED, subscribers=0).publish(text("robot"))
    recorder = robot.record(CONFIG % f", dir: {ram_disk}", env=faults.env)
    (small, _), _ = robot.count_up("/small"), robot.count_up("/large", 0.05)
    robot.wait_until_written("/large", 50)
    assert list(robot.output.rglob("*.hyf")) == []
    caught_up = robot.wait_until_caught_up("/small", small, ram_disk)
    pre_roll = list(range(robot.newest_spooled("/large", ram_disk) + 1))
    assert run("mark", "--backward-time", 90, "--forward-time", 60).returncode == 0
    recorder.kill()
    faults.discard_unsynced()
    shutil.rmtree(ram_disk)

    assert run("finish", robot.output).returncode == 0
    (clip,) = independent.clips(robot.output)
    assert numbers(clip, "/large")[: len(pre_roll)] == pre_roll != []
    assert texts(clip, "/description") == ["robot"]
    check_all_but_the_last_second(numbers(robot.continuous, "/small"), small, caught_up)
