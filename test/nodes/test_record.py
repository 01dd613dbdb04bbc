import platform
import shutil
import signal
import time

import pytest
import yaml

from support import COMMAND, SECOND, independent, run, run_process, samples, spec_reader, tutorial, wait_for

pytest.importorskip("rclpy")

from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.utilities import get_rmw_implementation_identifier
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import String

import smart_recorder
from smart_recorder import msg
from smart_recorder.srv import Mark

from support.bench import write_config
from support.launchers import LAUNCHERS
from support.robot import LATCHED, is_alive, text, texts


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_real_drive_keeps_its_brake_and_all_small_topics(robot, make_drive, launcher):
    """Windows of samples make the brake independent of the replay's pace. The bench tests windows of time."""
    drive = make_drive("--start", 321.5, "--duration", 4)
    config = "triggers: [{type: hard_brake, window_samples: 25, backward_time: 1.5, forward_time: 1}]"
    recorder = robot.record(config, launcher=launcher)
    announced = robot.listen(msg.Clip, "/smart_recorder/clips")
    sent, sent_at = robot.replay(drive, watched=["/odom"])
    wait_for(lambda: announced, "the clip's announcement")
    recorder.stop()

    (event,), (clip,) = independent.events(robot.output), independent.clips(robot.output)
    assert (event["time"] - event["begin"], event["end"] - event["time"]) == (1.5e9, 1e9)
    assert (announced[0].path, announced[0].events[0].id) == (str(clip), event["id"])
    kept, continuous = independent.payloads(clip), independent.payloads(robot.continuous)
    for topic in ("/odom", "/imu", "/robot_description"):
        assert continuous[topic] == sent[topic]
    assert kept["/robot_description"] == sent["/robot_description"]

    offline = smart_recorder.post_process(drive, config=robot.folder / "config.yaml", dry_run=True)
    (brake,) = offline.events
    assert (event["trigger"], event["description"]) == ("hard_brake", brake.description)  # it names both means
    braking = (brake.time - offline.start) * 25 // SECOND
    (reported,) = (t for topic, t, _ in independent.read_bag(robot.continuous) if topic == "/smart_recorder/intervals")
    assert sent_at["/odom"][braking] <= event["time"] <= reported

    segments = sorted((robot.output / "spool").glob("*.hyf"))
    spooled = [message[1:3] for path in segments for message in spec_reader.read_segment(path, decode=False)]
    for topic in ("/points", "/camera/image_raw"):
        times = [time for spooled_topic, time in spooled if spooled_topic == topic]
        assert all(left <= arrived for left, arrived in zip(sent_at[topic], times, strict=True))
        inside = [data for data, time in zip(sent[topic], times, strict=True) if event["begin"] <= time <= event["end"]]
        assert kept[topic] == inside
        assert topic not in continuous


def test_the_default_triggers_watch_our_own_messages(robot):
    recorder = robot.record()
    chassis = robot.publisher("/smart_recorder/chassis", msg.Chassis, subscribers=2)
    drive_events = robot.publisher("/smart_recorder/drive_event", msg.DriveEvent, subscribers=2)
    for values in ({"driving_mode": 1}, {"driving_mode": 4}, {"driving_mode": 4, "back_bumper": 2}):
        chassis.publish(msg.Chassis(**values))
    drive_events.publish(msg.DriveEvent(event="pothole"))
    events = robot.wait_for_events(3)
    assert {e["trigger"]: (e["time"] - e["begin"], e["end"] - e["time"]) for e in events} == {
        "emergency_mode": (25 * SECOND, 10 * SECOND),
        "bumper_crash": (60 * SECOND, 30 * SECOND),
        "drive_event": (30 * SECOND, 5 * SECOND),
    }
    assert (
        robot.wait_for_status(lambda status: status.pending_clips == 1, "a pending clip").state
        == msg.RecorderStatus.RECORDING
    )
    names = {f"{namespace}/{name}" for name, namespace in robot.node.get_node_names_and_namespaces()}
    assert names >= {f"/smart_recorder/{name}" for name in ("recorder", "recorder_control", "trigger", "restorer")}
    recorder.stop(signal.SIGTERM)
    (clip,) = independent.clips(robot.output)
    assert independent.clip_json(clip)["cut_short"]
    wait_for(lambda: robot.statuses[-1].state == msg.RecorderStatus.STOPPED, "the last status")


def test_a_mark_is_answered_once_it_is_on_disk_and_its_clip_has_the_static_info(robot):
    (robot.folder / "lidar.yaml").write_text("rpm: 600")
    recorder = robot.record(
        "triggers: []\n"
        "static_info: {vehicle: {name: car-7}, environment: {temperature: 21.5}, hardware: {config_files: lidar.yaml}}"
    )
    robot.wait_until_written("/smart_recorder/static_info", 1)
    result = run("mark", "odd noise; $(rm) ../", "--backward-time", 0.5, "--forward-time", 0)
    (event,) = independent.events(robot.output)
    assert (result.returncode, result.stdout.strip(), event["description"]) == (0, event["id"], "odd noise; $(rm) ../")
    (clip,) = robot.wait_for_clips(1)

    client = robot.node.create_client(Mark, "/smart_recorder/mark")
    assert client.wait_for_service(20)
    assert not client.call(Mark.Request(backward_time=-1.0)).success
    assert client.call(Mark.Request(label="again")).id == independent.events(robot.output)[1]["id"]
    event = independent.events(robot.output)[1]
    assert (event["time"] - event["begin"], event["end"] - event["time"]) == (30 * SECOND, 5 * SECOND)
    result = run("mark", "earlier", "--at", "1s", "--forward-time", 1)
    assert (result.returncode, result.stderr[:10]) == (0, "--at is 20")
    assert robot.wait_for_events(3)[2]["id"] == result.stdout.strip()
    assert "that time was not recorded" in run("mark", "--at", "1h").stderr
    recorder.stop()

    for bag in (clip, robot.continuous):
        (info,) = independent.decoded(bag, "/smart_recorder/static_info")
        assert (info.vehicle.name, info.environment.temperature) == ("car-7", 21.5)
        assert (info.hardware.host_name, info.hardware.config_files[0].content) == (platform.node(), "rpm: 600")
        assert info.software.recorder_version == smart_recorder.__version__
        assert info.software.rmw == get_rmw_implementation_identifier()
        assert info.software.ros_distro in ("humble", "jazzy", "kilted")
        assert yaml.safe_load(info.software.recorder_config)["max_backward_time"] == 100


def test_an_event_has_its_facts_and_its_budget_outlasts_a_restart(robot):
    config = "triggers: [{type: drive_event, keep: [], max_per_day: 1, backward_time: 0, forward_time: 0}]"
    fix = samples.cdr("sensor_msgs/NavSatFix", latitude=47.0, longitude=8.0)
    gps = robot.publisher("/gps", NavSatFix, subscribers=0)
    robot.in_background(lambda: gps.publish(fix), 0.05)
    for count in (1, 2):
        recorder = robot.record(config)
        notes = robot.publisher("/smart_recorder/drive_event", msg.DriveEvent, subscribers=2)
        robot.wait_until_written("/gps", 1)
        notes.publish(msg.DriveEvent())
        robot.wait_for_events(count)
        recorder.stop()
    (clip,), events = independent.clips(robot.output), independent.events(robot.output)
    assert [(e["clip"], e["skipped"], e["keep"]) for e in events] == [(clip.name, None, []), (None, "max_per_day", [])]
    assert [e["run"] for e in events] == [folder.name for folder in independent.runs(robot.output)]
    assert {(e["vehicle"], e["position"]["latitude"]) for e in events} == {(platform.node(), 47)}


def test_mark_without_a_recorder_says_so(domain):
    result = run("mark", "--timeout", 0.2)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "no recorder offers /smart_recorder/mark" in result.stderr


def test_a_trigger_node_hosts_a_subset_and_holds_its_events_until_someone_listens(robot):
    config = write_config(robot.folder, "triggers: [{type: drive_event, name: a}, {type: drive_event, name: b}]")
    trigger = robot.start(*COMMAND, "trigger", "--config", config, "--only", "b")
    publisher = robot.publisher("/smart_recorder/drive_event", msg.DriveEvent)
    publisher.publish(msg.DriveEvent(event="early"))
    assert publisher.wait_for_all_acked(Duration(seconds=40))
    intervals = robot.listen(msg.Interval, "/smart_recorder/intervals")
    wait_for(lambda: intervals, "the held event")
    trigger.stop()
    assert [(interval.trigger, interval.description) for interval in intervals] == [("b", "early")]


def test_sim_time_is_the_last_clock_before_a_message(robot):
    robot.publisher("/early", qos=LATCHED, subscribers=0).publish(text("latched"))
    config = "use_sim_time: true\ntriggers: [{type: hard_brake, window: 0.5, backward_time: 30, forward_time: 1}]"
    recorder = robot.record(config, wait=False)
    clock, odometry = robot.publisher("/clock", Clock, subscribers=2), robot.publisher("/odom", Odometry, subscribers=2)
    robot.wait_for_status(lambda status: "waiting for /clock" in status.message, "the warning")
    wait_for(lambda: robot.counts("/early"), "the latched message")
    for tick in range(1, 41):
        clock.publish(samples.cdr("rosgraph_msgs/Clock", clock=samples.stamp(tick * SECOND // 10)))
        time.sleep(0.01)  # the pace of the simulation
        odometry.publish(samples.cdr("nav_msgs/Odometry", twist__twist__linear__x=30.0 * (tick < 20)))
        time.sleep(0.01)
    (clip,) = robot.wait_for_clips(1)
    recorder.stop()
    (event,) = independent.events(robot.output)
    assert (event["begin"], event["time"], event["end"]) == (-28 * SECOND, 2 * SECOND, 3 * SECOND)
    assert [time for topic, time, _ in independent.read_bag(clip) if topic == "/odom"] == [
        n * SECOND // 10 for n in range(1, 31)
    ]
    assert min(time for _, time, _ in independent.read_bag(robot.continuous)) == SECOND // 10
    assert texts(clip, "/early") == ["latched"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_nodes_stop_cleanly_when_their_launcher_dies(robot, launcher):
    recorder = robot.record(launcher=launcher)
    publisher = robot.publisher("/count")
    for number in range(5):
        publisher.publish(text(number))
    robot.wait_until_written("/count", 5)
    nodes = recorder.nodes()
    recorder.popen.kill()
    wait_for(lambda: not any(map(is_alive, nodes.values())), "the nodes to stop")
    assert len(nodes) == 3
    assert texts(robot.continuous, "/count") == list("01234")
    assert independent.events(robot.output) == []


def test_work_that_outlasts_a_stop_is_named_and_finish_completes_it(robot):
    handed, released = robot.folder / "handed", robot.folder / "released"
    script = f"echo $0 >> {handed}; until [ -e {released} ]; do sleep 0.1; done"
    recorder = robot.record(f"triggers: []\nstop_timeout: 0\non_clip: [timeout, '120', sh, -c, '{script}']")
    robot.event(0.1, 0)
    (clip,) = robot.wait_for_clips(1)
    wait_for(handed.exists, "on_clip")
    recorder.stop()
    released.touch()
    assert f"left unfinished: on_clip for {clip.name}" in recorder.output
    assert f"smart_recorder finish {robot.output}" in recorder.output
    assert run_process("finish", robot.output).returncode == 0
    assert handed.read_text().split() == [str(clip)] * 2


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_bad_input_is_refused_before_any_node_starts(robot, launcher):
    def refusal(config):
        process = robot.record(config, launcher=launcher, wait=False)
        assert process.popen.wait(30) == (2 if launcher == "record" else 1)
        lines = [line for line in process.output.splitlines() if "[INFO] [launch]" not in line]
        assert len(lines) == 1, lines
        return lines[0]

    assert "line 1: unknown key 'spoll'" in refusal("spoll: {}")
    assert "backward_time 500 s" in refusal("triggers: [{type: swerve, backward_time: 500}]")
    assert "storage" in refusal("output: {storage: tape}")
    assert "missing.yaml" in refusal("static_info: {hardware: {config_files: missing.yaml}}")
    robot.output.write_text("")
    assert f"cannot write to {robot.output}" in refusal("")
    robot.output.unlink()
    first = robot.record()
    assert f"another recorder is already using {robot.output}" in refusal("")
    first.stop()


@pytest.mark.timeout(300)
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_demo_ends_with_its_clips_in_a_store_and_the_tutorial_goes_on(robot, domain, launcher, tmp_path):
    if launcher == "record":
        demo = robot.start(*COMMAND, "demo", "-o", robot.output, "--domain-id", domain)
    else:
        demo = robot.start(
            "ros2", "launch", "smart_recorder", "demo.launch.py", f"output:={robot.output}", f"domain_id:={domain}"
        )
    assert demo.popen.wait(120) == 0
    assert [event["trigger"] for event in independent.events(robot.output)][:2] == ["hard_brake", "bumper_crash"]
    for clip in independent.clips(robot.output):
        assert str(clip) in demo.output or clip.name.endswith("_request")
        assert {"/points", "/camera/image_raw", "/imu", "/smart_recorder/chassis"} <= set(independent.payloads(clip))
    assert "MB, kept" in demo.output
    assert f"Report: {next(robot.output.glob('*.html'))}" in demo.output
    pytest.importorskip("obstore")
    assert f"smart_recorder serve {robot.output / 'store'}" in demo.output
    for trigger in ("hard_brake", "bumper_crash"):
        assert list(robot.output.glob(f"store/v1/clips/*/*_{trigger}-*/thumbnail.jpg"))
    assert {"/points", "/camera/image_raw"} <= set(independent.payloads(*robot.output.glob("moment_*")))
    if launcher == "record":
        tutorial.follow(tmp_path / "tutorial", robot.output)


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command and rosbag2")
@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_ros2_bag_reads_and_plays_a_recording(robot, storage):
    pytest.importorskip("rosbag2_py")
    recorder = robot.record(f"output: {{storage: {storage}, segment_time: 1}}")
    sent, stop = robot.count_up("/count")
    robot.wait_until_written("/count", 60)
    stop()
    robot.wait_until_written("/count", len(sent))
    recorder.stop()
    info = robot.start("ros2", "bag", "info", robot.continuous)
    assert info.popen.wait(30) == 0
    assert f"Topic: /count | Type: std_msgs/msg/String | Count: {len(sent)} " in info.output
    arrived = robot.listen(String, "/count")
    robot.start("ros2", "bag", "play", robot.continuous, "--delay", 2, "--topics", "/count")
    wait_for(lambda: len(arrived) == len(sent), "every message to be played")
    assert [message.data for message in arrived] == list(map(str, range(len(sent))))
