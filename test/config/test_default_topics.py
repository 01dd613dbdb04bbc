import pytest

from smart_recorder import post_process
from smart_recorder.config.default_topics import why_none_can_fire, with_found_topics
from smart_recorder.config.loader import parse_config
from smart_recorder.config.names import resolve_names

from support import samples
from support.bags import braking_drive

ODOMETRY, INFO = "nav_msgs/msg/Odometry", "smart_recorder/msg/StaticInfo"


def fitted(text, types):
    return with_found_topics(resolve_names(parse_config(text.encode(), "")), types)


@pytest.mark.parametrize(
    ("text", "types", "watched"),
    [
        ("", {"/odometry/filtered": ODOMETRY}, "/odometry/filtered"),
        ("", {"/odometry/filtered": ODOMETRY, "/odom": ODOMETRY}, "/odom"),
        ("", {"/a": ODOMETRY, "/b": ODOMETRY}, "/odom"),
        ("", {"/other/odom": ODOMETRY, "/other/smart_recorder/static_info": INFO}, "/odom"),
        ("namespace: r1", {"/r1/wheels": ODOMETRY, "/r10/wheels": ODOMETRY}, "/r1/wheels"),
        ("triggers: [{type: hard_brake, topic: odom}]", {"/wheels": ODOMETRY}, "/odom"),
    ],
)
def test_a_default_trigger_takes_the_only_topic_of_its_type_on_its_own_robot(text, types, watched):
    config = fitted(text, types)
    assert [spec.settings.topic for spec in config.triggers if spec.type == "hard_brake"] == [watched]
    assert bool(why_none_can_fire(config, types)) == (watched not in types)


def test_a_choice_that_cannot_be_made_is_named():
    assert "hard_brake watches none of /a, /b" in fitted("", {"/a": ODOMETRY, "/b": ODOMETRY}).warnings[0]


@pytest.mark.parametrize("text", ["triggers: []", "triggers: [{type: regular_interval}]"])
def test_a_config_that_needs_no_topic_gets_no_complaint(text):
    assert why_none_can_fire(fitted(text, {}), {}) == ""


def test_a_recording_with_its_odometry_elsewhere_gives_the_brake(tmp_path):
    bag = braking_drive(tmp_path / "bag", samples.channel("/odometry/filtered", "nav_msgs/Odometry"))
    assert [event.trigger for event in post_process(bag, tmp_path / "out").events] == ["hard_brake"]
