import pytest

from smart_recorder import InputError, load_config
from smart_recorder.config.loader import dump_config, parse_config
from smart_recorder.config.names import resolve_names
from smart_recorder.config.ros_arguments import RosArguments, group_arguments, parameter_arguments
from smart_recorder.config.schema import Config
from smart_recorder.core.options import option_names
from smart_recorder.recorder.restarts import NODES
from smart_recorder.recorder.startup import Overrides, Request

CONFIG = b"""
topics: {include: [odom, "camera/*", /map], exclude: camera/debug, large: [odom]}
triggers: [{type: hard_brake}, {type: silence, topic: scan}, {type: silence, topic: /map}]
udp: [{port: 2368}]
link: {prefix: car}
"""


def watched(config):
    return [spec.settings.topic for spec in config.triggers if spec.settings.topic]


def ros(text):
    return RosArguments(["--ros-args", *text.split()])


@pytest.mark.parametrize("prefix", ["", "/fleet/a"])
def test_relative_names_follow_the_namespace_and_survive_being_saved(prefix):
    resolved = resolve_names(parse_config(CONFIG, "it"), prefix)
    config = resolve_names(parse_config(dump_config(resolved).encode(), "saved"))
    assert config == resolved
    assert watched(config) == [f"{prefix}/odom", f"{prefix}/scan", "/map"]
    assert (config.udp[0].topic_name, config.link.prefix) == (f"{prefix}/udp/port_2368", "/car")
    kept = [f"{prefix}/odom", f"{prefix}/camera/left", "/map", f"{prefix}/smart_recorder/intervals"]
    others = [f"{prefix}/camera/debug", f"{prefix}/imu", "/b/odom", "/b/smart_recorder/intervals"]
    assert list(filter(config.topics.records, kept + others)) == kept
    assert config.topics.is_large(f"{prefix}/odom", "nav_msgs/msg/Odometry", 1)


@pytest.mark.parametrize("preset", [None, "default", "apollo", "autoware", "mobile_robot", "demo"])
def test_the_presets_follow_the_namespace(preset):
    config = load_config(preset)
    assert watched(resolve_names(config, "a")) == [f"/a{topic}" for topic in watched(config)]


def test_the_default_triggers_are_still_known_as_such_in_a_namespace_and_remapped():
    config = resolve_names(load_config(), "a", ros("-r __ns:=/a -r odom:=wheels").remaps("trigger"))
    assert "/a/wheels" in watched(config)
    assert config.has_default_triggers


@pytest.mark.parametrize(
    ("given", "expected"), [("/a", "/a"), ("a/", "/a"), ("/a/smart_recorder", "/a"), ("/smart_recorder", ""), ("/", "")]
)
def test_a_namespace_is_the_robots_or_that_of_our_nodes(given, expected):
    assert ros(f"-r __ns:={given}").namespace == expected


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-r __ns:=/robot-1", "letters, digits"),
        ("-r __ns:=/a -r __ns:=/b", "two namespaces"),
        ("-r /smart_recorder/intervals:=/events", "cannot be remapped"),
        ("-r __ns:=/a -r intervals:=events", "cannot be remapped"),
        ("-r /a:=", "on each side"),
        ("-r /a", "name:=value"),
        ("output:=/data", "-p for a parameter"),
        ("-p", "needs a value"),
        ("-p output:=[a,b]", "single value"),
        ("--params-file /no/such.yaml", "/no/such.yaml"),
    ],
)
def test_ros_arguments_that_cannot_work_are_refused(words, cause):
    with pytest.raises(InputError, match=cause):
        ros(words).remaps(*NODES) | ros(words).parameters(*NODES)


@pytest.mark.parametrize(
    ("node", "counts"),
    [("/**", True), ("/a/smart_recorder/recorder", True), ("/**/restorer", True), ("/b/**", False), ("/*", False)],
)
def test_a_launch_group_and_its_parameter_file_make_the_request(tmp_path, node, counts):
    (path := tmp_path / "params.yaml").write_text(f"{node}:\n  ros__parameters: {{output: 010, config: apollo}}")
    group = {"ros_namespace": "/a", "global_params": [("use_sim_time", True), str(path)]}
    request = Request.of("autoware", None, Overrides(), RosArguments(group_arguments(group)))
    assert (request.config_source, request.output.name) == ("autoware", "010" if counts else "recordings")
    assert request.overrides == Overrides(use_sim_time=True, namespace="/a")


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        ("-p outpt:=/data", "'outpt' is not used; the nearest is 'output'"),
        ("-p spool.max_size:=1GB", "'spool.max_size' is not used; set it in the config"),
        ("--params-file {}", "'output' is not used; it is set for another node than /smart_recorder/recorder"),
        ("--params-file {} -r __ns:=/a", "'max_backward_time' is not used; set it in the config"),
        ("--params-file {} -r __ns:=/b", ""),
        ("-p wheel_base:=[2 -p use_sim_time:=true -p planner:triggers:=3", ""),
    ],
)
def test_a_parameter_that_seems_meant_for_us_but_is_not_used_is_named(tmp_path, words, warning):
    (path := tmp_path / "params.yaml").write_text(
        "/a/smart_recorder/recorder: {ros__parameters: {output: a, max_backward_time: 5}}\n"
        "/b/smart_recorder/recorder: {ros__parameters: {output: b}}\n"
        "/planner: {ros__parameters: {config: c}}"
    )
    unused = ros(words.format(path)).unused_parameters(NODES, option_names(Config))
    assert unused == [f"the parameter {warning}"] * bool(warning)


def test_a_config_given_as_a_parameter_file_is_named_as_the_mistake(tmp_path):
    (path := tmp_path / "config.yaml").write_bytes(CONFIG)
    with pytest.raises(InputError, match="--config"):
        ros(f"--params-file {path}").parameters("recorder")


def test_any_path_stays_text_as_a_parameter():
    values = {"output": '/data/a: "b" #c:=d é', "config": ""}
    assert RosArguments(parameter_arguments(values)).parameters("recorder") == values
