"""Namespaces, remaps, parameters and inclusion in another launch file."""

import os
import signal

from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import String

from smart_recorder import post_process
from smart_recorder.cli.main import main
from smart_recorder.msg import RecorderStatus

from support import COMMAND, independent, wait_for
from support.bench import write_config
from support.launchers import NEEDS_LAUNCH
from support.robot import is_alive, text, texts

CONFIG = "triggers: [{type: drive_event, topic: button, backward_time: 1, forward_time: 0}]"


def wait_for_recording(robot, namespace):
    statuses = robot.listen(RecorderStatus, f"{namespace}/smart_recorder/status")
    wait_for(lambda: any(status.run for status in statuses), f"{namespace} to record")
    return statuses


def wait_until_written(statuses, topic):
    wait_for(lambda: any(t.topic == topic and t.written for t in statuses[-1].topics), topic)


def call(robot, kind, service, **fields):
    client = robot.node.create_client(kind, service)
    assert client.wait_for_service(20)
    answer = client.call_async(kind.Request(**fields))
    wait_for(answer.done, service)
    return answer.result()


def descriptions(output):
    return sorted(event["description"] for event in independent.events(output))


def test_two_robots_in_one_domain_share_no_event(robot, tmp_path):
    config = write_config(tmp_path, CONFIG + "\ntopics: {small: [/a/*, /b/*]}")  # so that each records the other
    a, b = tmp_path / "a", tmp_path / "b"
    (parameters := tmp_path / "params.yaml").write_text(f"/b/**:\n  ros__parameters: {{config: {config}}}")
    words = "-r", "__ns:=/b", "-p", f"output:={b}", "--params-file", parameters, "-r", "button:=/red", "-r", "/x:=/y"
    words += "-p", "spol_dir:=x"
    recorders = [
        robot.start(*COMMAND, "record", "--namespace", "a", "--config", config, "-o", a),
        robot.start(*COMMAND, "record", "--ros-args", *words),
    ]
    statuses = [wait_for_recording(robot, namespace) for namespace in ("/a", "/b")]
    for topic in ("/a/button", "/red", "/x"):
        robot.publisher(topic, subscribers=2 if topic == "/x" else 3).publish(text(topic))
    assert robot.start(*COMMAND, "mark", "by hand", "--forward-time=0", "--namespace=/b").popen.wait(30) == 0
    for heard in statuses:
        for topic in ("/a/smart_recorder/intervals", "/b/smart_recorder/intervals", "/x"):
            wait_until_written(heard, topic)

    node = "/b/smart_recorder/restorer"
    values = call(robot, GetParameters, f"{node}/get_parameters", names=["config", "output"]).values
    assert [value.string_value for value in values] == [str(config), str(b)]
    changes = [
        Parameter(*change).to_parameter_msg() for change in [("output", None, "x"), ("use_sim_time", None, True)]
    ]
    results = call(robot, SetParameters, f"{node}/set_parameters", parameters=changes).results
    assert ["read-only" in result.reason for result in results] == [True, True]
    for recorder in recorders:
        recorder.stop()

    assert robot.statuses == []
    assert recorders[1].output.count("the parameter 'spol_dir' is not used") == 1
    assert (descriptions(a), descriptions(b)) == (["/a/button"], ["/red", "by hand"])
    (run_a,), (run_b,) = independent.runs(a), independent.runs(b)
    assert texts(run_b / "continuous", "/x") == ["/x"]
    for run, expected in ((run_a, ["/a/button"]), (run_b, ["/red", "by hand"])):
        events = post_process(run / "continuous", config=config, dry_run=True).events
        assert [event.description for event in events] == expected
    assert main(["report", str(run_b / "continuous"), "-o", str(tmp_path / "b.html")]) == 0
    page = (tmp_path / "b.html").read_text()
    assert "by hand" in page
    assert "namespace: /b" in page


PARENT = """
<launch>
  <arg name="output" default="{tmp}/parents"/>
  <group>
    <include file="$(find-pkg-share smart_recorder)/launch/record.launch.py">
      <arg name="output" value="/dev/null/bad"/>
    </include>
  </group>
  <group>
    <push-ros-namespace namespace="a"/>
    <set_parameter name="config" value="{config}"/>
    <set_remap from="button" to="/red"/>
    <include file="$(find-pkg-share smart_recorder)/launch/record.launch.py"/>
  </group>
</launch>
"""


@NEEDS_LAUNCH
def test_an_included_recorder_keeps_to_its_group_and_outlives_a_bad_one(robot, tmp_path):
    (parent := tmp_path / "robot.launch.xml").write_text(
        PARENT.format(tmp=tmp_path, config=write_config(tmp_path, CONFIG))
    )
    launch = robot.start("ros2", "launch", parent)
    wait_for_recording(robot, "/a")
    first = launch.nodes()["trigger"]
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: not is_alive(first), "the trigger to die")
    button = robot.node.create_publisher(String, "/red", 10)
    robot.in_background(lambda: button.publish(text("pressed")), 0.5)
    wait_for(lambda: descriptions(tmp_path / "recordings"), "an event from the restarted trigger")
    launch.stop()
    assert "cannot write to /dev/null/bad" in launch.output
    assert not (tmp_path / "parents").exists()
    assert robot.statuses == []
