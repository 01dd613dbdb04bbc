"""Events and frames take their positions and poses from the robot itself, or have none."""

import pytest

from smart_recorder import frames, post_process
from smart_recorder.core.errors import InputError

from support import independent, samples
from support.bags import write_bag
from support.bench import write_config
from support.scenes import header, transform

METRE = 1 / 111_200  # in degrees of latitude
TRIGGER = "triggers: [{type: drive_event, topic: /note}]\n"


def stream(topic, kind, values):
    channel = samples.channel(topic, kind)
    return [samples.message(channel, n / 2, **header(n / 2, "odom"), **values(n / 2)) for n in range(17)]


def fixes(topic, start, speed):
    return stream(topic, "sensor_msgs/NavSatFix", lambda t: {"latitude": 47 + (start + speed * t) * METRE})


def odometry(topic, start, speed):
    pose = {"child_frame_id": "lidar", "pose__pose__orientation__w": 1}
    return stream(topic, "nav_msgs/Odometry", lambda t: {"pose__pose__position__x": start + speed * t, **pose})


def tf(topic, x):
    channel = samples.channel(topic, "tf2_msgs/TFMessage")
    return [samples.message(channel, t, transforms=[transform(t, "odom", "lidar", x=x)]) for t in range(9)]


def recording(folder, messages, lidar="/points"):
    fields = [samples.new("sensor_msgs/PointField", name=n, offset=4 * i, datatype=7) for i, n in enumerate("xyz")]
    cloud = samples.channel(lidar, "sensor_msgs/PointCloud2")
    sweep = samples.message(cloud, 6, **header(6, "lidar"), fields=fields, point_step=12)
    note = samples.message(samples.channel("/note"), 6)
    return write_bag(folder / "bag", sorted([*messages, sweep, note], key=lambda message: message.time))


def event_topic(bag, config=""):
    post_process(bag, bag.parent / "cut", config=write_config(bag.parent, TRIGGER + config), layout="clips")
    (event,) = independent.events(bag.parent / "cut")
    return event["position"] and event["position"]["topic"]


def metres_north(bag, **options):
    (frame,) = frames(bag, **options)
    return frame.gps_pose and round((frame.gps_pose.latitude - 47) / METRE)


@pytest.mark.parametrize(
    ("messages", "topic", "metres"),
    [
        (fixes("/base_station/fix", 2000, 0) + fixes("/gps/fix", 0, 0), "/gps/fix", 0),
        (fixes("/anchor/fix", 2000, 0) + fixes("/gps/fix", 0, 2), "/gps/fix", 12),
        (fixes("/anchor/fix", 2000, 0)[8:9] + fixes("/gps/fix", 0, 2), "/gps/fix", 12),
        (fixes("/anchor/fix", 2000, 0) + odometry("/odom", 0, 2), "/odom", None),
        (fixes("/anchor/fix", 2000, 0) + fixes("/gps/fix", 0, 0) + odometry("/odom", 0, 0), "/odom", None),
        (fixes("/left/fix", 1, 2) + fixes("/right/fix", 0, 2), "/left/fix", 13),
        (fixes("/one/fix", 0, 2) + fixes("/two/fix", 500, 2), None, None),
        (odometry("/one/odom", 0, 2) + tf("/one/tf", 0) + tf("/two/tf", 9), None, None),
    ],
    ids=["named", "still", "seldom", "alone", "parked", "two antennas", "two vehicles", "two trees"],
)
def test_events_and_frames_agree_on_whose_position_it_is(tmp_path, messages, topic, metres):
    bag = recording(tmp_path, messages)
    assert (event_topic(bag), metres_north(bag)) == (topic, metres)


def test_an_event_says_why_it_has_a_pose_and_no_fix(tmp_path, caplog):
    bag = recording(tmp_path, fixes("/anchor/fix", 2000, 0) + fixes("/gps/fix", 0, 0) + odometry("/odom", 0, 0))
    assert event_topic(bag) == "/odom"
    assert "no GPS position, since /anchor/fix, /gps/fix may not be this robot's" in caplog.text


def test_the_topic_can_be_named(tmp_path):
    bag = recording(tmp_path, fixes("/one/fix", 0, 2) + fixes("/two/fix", 500, 2))
    assert event_topic(bag, "topics: {position: /two/fix}") == "/two/fix"
    assert metres_north(bag, position="/two/fix") == 512
    with pytest.raises(InputError, match="has no positions on /three/fix"):
        metres_north(bag, position="/three/fix")


@pytest.mark.parametrize(("lidar", "x"), [("/one/points", 1), ("/two/points", 100), ("/three/points", None)])
def test_a_lidar_has_the_pose_from_its_own_namespace(tmp_path, lidar, x):
    messages = tf("/one/tf", 1) + tf("/two/tf", 100) + odometry("/two/odom", 100, 0)
    (frame,) = frames(recording(tmp_path, messages, lidar))
    assert (frame.device_pose and frame.device_pose.position[0]) == x
