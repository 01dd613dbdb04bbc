import numpy as np
import pytest

from smart_recorder import load_config, post_process
from smart_recorder.core import options
from smart_recorder.report.charts import charts
from smart_recorder.sources import open_source

from support import samples
from support.bags import ODOM, write_bag
from support.bench import write_config

SCAN = samples.channel("/scan", "sensor_msgs/LaserScan")


def charts_of(folder, trigger, messages):
    bag, config = write_bag(folder / "bag", messages), load_config(write_config(folder, f"triggers: [{trigger}]"))
    (event,) = post_process(bag, config=config, dry_run=True).events
    found = charts(open_source(bag), event, options.plain(config.triggers)[0])
    return [(chart.title, chart.low, chart.high, chart.threshold) for chart in found]


def test_a_brake_shows_the_scaled_speed_and_the_fall_that_the_trigger_measured(tmp_path):
    drive = [samples.message(ODOM, n / 10, twist__twist__linear__x=-20.0 * (n < 40)) for n in range(80)]
    assert charts_of(tmp_path, "{type: hard_brake, scale: 0.5}", drive) == [
        ("/odom · twist.twist.linear.x", -10, 0, None),
        ("/odom · fall of its mean over 1 s", 0, 10, 3.5),
    ]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("min(msg.ranges) < 0.5", ("/scan · min of ranges", 0.25, 2, 0.5)),
        ("any(msg.ranges > 8)", ("/scan · max of ranges", 3, 9, 8)),
        ("msg.ranges[1] > 8", ("/scan · ranges[1]", 3, 9, 8)),
        ("sum(msg.ranges[:2]) > 8", ("/scan · sum of ranges[:2]", 5, 9.25, 8)),
        ("0.5 > min(msg.ranges)", ("/scan · min of ranges", 0.25, 2, 0.5)),
        ('any(msg.ranges < 1e0 / 2) and msg.header.frame_id != "x"', ("/scan · min of ranges", 0.25, 2, 0.5)),
        ("any(r > 8 for r in msg.ranges)", ("/scan · max of [r for r in ranges]", 3, 9, 8)),
    ],
)
def test_a_condition_on_an_array_shows_the_item_that_decides_it(tmp_path, when, expected):
    rows = [2, 3, np.nan], [0.25, 9, np.nan]
    scans = [samples.message(SCAN, n, ranges=np.array(row, np.float32)) for n, row in enumerate(rows)]
    assert charts_of(tmp_path, f"{{type: condition, topic: /scan, when: '{when}'}}", scans) == [expected]


def test_a_glob_shows_the_topic_that_fell_silent(tmp_path):
    messages = [samples.message(SCAN, second) for second in (0, 1, 5)]
    assert charts_of(tmp_path, "{type: silence, topic: /s*, timeout: 2}", messages) == [
        ("/scan · seconds since the last message", 1, 4, 2)
    ]


def test_each_input_has_its_chart(tmp_path):
    command = samples.channel("/cmd_vel", "geometry_msgs/Twist")
    messages = [
        message
        for n in range(4)
        for message in (samples.message(command, n, linear__x=n), samples.message(ODOM, n, twist__twist__linear__x=-n))
    ]
    entry = "{type: condition, inputs: {a: cmd_vel, b: odom}, when: a.linear.x > 1 and b.twist.twist.linear.x < 0.5}"
    assert charts_of(tmp_path, entry, messages) == [
        ("/cmd_vel · a.linear.x", 0, 3, 1),
        ("/odom · b.twist.twist.linear.x, in m/s", -3, 0.5, 0.5),
    ]


def test_for_each_shows_the_item_of_the_event(tmp_path):
    rows = [5, 9], [6, 1]
    scans = [samples.message(SCAN, n, ranges=np.array(row, np.float32)) for n, row in enumerate(rows)]
    entry = "{type: condition, topic: /scan, for_each: msg.ranges, when: item < 2}"
    assert charts_of(tmp_path, entry, scans) == [("/scan · item", 1, 9, 2)]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("type: silence, timeout: 2", ("/mode · seconds since the last message", 1, 4, 2)),
        ("type: emergency_mode, field: data", ("/mode · data", 1, 4, None)),
        ("type: bumper_crash, field: data, pressed: 4", ("/mode · data", 1, 4, None)),
        ("type: condition, when: msg.data - prev.data > 2", ("/mode · data - prev.data", 0, 3, 2)),
    ],
)
def test_each_trigger_gives_its_own_signal(tmp_path, keys, expected):
    mode = samples.channel("/mode", "std_msgs/Int32")
    messages = [samples.message(mode, second, data=value) for second, value in [(0, 1), (1, 1), (5, 4)]]
    assert charts_of(tmp_path, f"{{topic: /mode, {keys}}}", messages) == [expected]
