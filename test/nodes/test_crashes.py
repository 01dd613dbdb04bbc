import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import SECOND, independent, run, wait_for

pytest.importorskip("rclpy")

from smart_recorder import msg

from support.faults import Faults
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


@pytest.mark.parametrize("completed_by", ["finish", "next start"])
def test_a_power_cut_loses_at_most_the_last_second(robot, completed_by):
    faults = Faults(robot.folder, robot.output)
    recorder = robot.record(CONFIG % "", env=faults.env)
    (small, stop_small), (large, stop_large) = robot.count_up("/small"), robot.count_up("/large", 0.05)
    robot.wait_until_written("/small", 100)
    event = robot.event(1.5, 60, trigger="pending")
    robot.wait_for_events(1)
    robot.wait_until_written("/small", len(small) + 30)
    killed = time.time_ns()
    recorder.kill()
    stop_small(), stop_large()
    faults.discard_unsynced()

    if completed_by == "finish":
        assert run("finish", robot.output).returncode == 0
    else:
        again = robot.record("triggers: []\nmax_backward_time: 1")
        robot.wait_for_clips(1)
        again.stop()
    crashed = independent.runs(robot.output)[0]
    (clip,) = independent.clips(robot.output)
    assert [event["trigger"] for event in independent.events(crashed)] == ["pending", "unclean_shutdown"]
    check_all_but_the_last_second(numbers(crashed / "continuous", "/small"), small, killed)
    check_all_but_the_last_second(numbers(clip, "/large"), large, killed)
    assert numbers(crashed / "continuous", "/small")[0] == 0
    assert numbers(clip, "/large")[0] <= sum(time < event - 1.3 * SECOND for time in large)
    assert independent.clip_json(clip)["cut_short"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_node_is_restarted_and_the_run_goes_on(robot, launcher):
    robot.publisher("/description", qos=LATCHED, subscribers=0).publish(text("robot"))
    recorder = robot.record(CONFIG % "", launcher=launcher)
    sent, stop = robot.count_up("/small")
    robot.wait_until_written("/small", 20)
    for verb in ("restorer", "trigger", "recorder"):
        victim, killed = recorder.nodes()[verb], time.time_ns()
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda verb=verb, victim=victim: recorder.nodes().get(verb, victim) != victim, f"a new {verb}")
    assert robot.wait_for_events(1)[0]["trigger"] == "unclean_shutdown"
    robot.publisher("/after").publish(text("back"))
    robot.wait_until_written("/after", 1)
    robot.publisher("/smart_recorder/drive_event", msg.DriveEvent, subscribers=2).publish(msg.DriveEvent())
    robot.wait_for_events(2)
    stop()
    recorder.stop()

    found = numbers(robot.continuous, "/small")
    before = [number for number in found if sent[number] < killed]
    check_all_but_the_last_second(before, sent, killed)
    assert (before[0], found[-1], found) == (0, len(sent) - 1, sorted(set(found)))
    assert texts(robot.continuous, "/description") == ["robot"]
    assert any(clip.name.endswith("unclean_shutdown") for clip in independent.clips(robot.output))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_node_that_exits_2_is_not_restarted(robot, launcher):
    recorder = robot.record(launcher=launcher)
    (robot.output / ".state/config.yaml").write_text("nonsense: 1")
    os.kill(recorder.nodes()["recorder"], signal.SIGKILL)
    assert recorder.popen.wait(40) != 0
    assert recorder.output.count("unknown key 'nonsense'") == 1


def test_dds_that_blocks_at_the_end_changes_no_result(robot):
    library, stuck = robot.folder / "stuck.so", 'int rmw_shutdown(void) { write(2, "stuck\\n", 6); for (;;) pause(); }'
    compiler = ["cc", "-shared", "-fPIC", "-include", "unistd.h", "-o", library, "-x", "c", "-"]
    subprocess.run(compiler, input=stuck, text=True, check=True)
    env = os.environ | {"LD_PRELOAD": str(library)}
    refused = run("mark", "--timeout", 0.1, env=env, timeout=60)
    assert (refused.returncode, "no recorder" in refused.stderr, "stuck" in refused.stderr) == (2, True, True)

    recorder = robot.record(env={"LD_PRELOAD": str(library)})
    marked = run("mark", "noise", env=env, timeout=60)
    recorder.stop()
    assert (marked.returncode, marked.stdout.strip()) == (0, independent.events(robot.output)[0]["id"])
    assert recorder.output.count("stuck") == 3
    assert len(independent.clips(robot.output)) == 1


def test_a_trigger_that_raises_degrades_the_status_and_the_others_go_on(robot):
    (robot.folder / "faulty.py").write_text(
        "from smart_recorder import Trigger\nclass Faulty(Trigger):\n    def on_message(self, now, message): 1 / 0\n"
    )
    path = os.pathsep.join(filter(None, [str(robot.folder), os.environ.get("PYTHONPATH")]))
    robot.record(
        "triggers: [{type: 'faulty:Faulty', topic: /a}, {type: drive_event, topic: /a}]", env={"PYTHONPATH": path}
    )
    robot.publisher("/a", subscribers=2).publish(text("hello"))
    assert robot.wait_for_events(1)[0]["description"] == "hello"
    assert (
        robot.wait_for_status(lambda status: "ZeroDivisionError" in status.message, "the fault").state
        == msg.RecorderStatus.DEGRADED
    )


@pytest.fixture
def ram_disk():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder, "spool")


def test_with_a_ram_disk_sensor_data_reaches_storage_only_at_an_event(robot, ram_disk):
    faults = Faults(robot.folder, robot.output)
    robot.publisher("/description", qos=LATCHED, subscribers=0).publish(text("robot"))
    recorder = robot.record(CONFIG % f", dir: {ram_disk}", env=faults.env)
    (small, _), (large, _) = robot.count_up("/small"), robot.count_up("/large", 0.05)
    robot.wait_until_written("/large", 70)
    assert list(robot.output.rglob("*.hyf")) == []
    assert run("mark", "--backward-time", 1.5, "--forward-time", 60).returncode == 0
    killed = time.time_ns()
    recorder.kill()
    faults.discard_unsynced()
    shutil.rmtree(ram_disk)

    assert run("finish", robot.output).returncode == 0
    (clip,), marked = independent.clips(robot.output), independent.events(robot.output)[0]["time"]
    expected = [number for number, time in enumerate(large) if marked - 1.3 * SECOND < time < marked - 0.3 * SECOND]
    assert set(numbers(clip, "/large")) >= set(expected) != set()
    assert texts(clip, "/description") == ["robot"]
    check_all_but_the_last_second(numbers(robot.continuous, "/small"), small, killed)
