"""A real drive on the bench, where every time is exact."""

import pytest

from smart_recorder import post_process

from support import SECOND, independent
from support.bench import Bench

BRAKE = "{type: hard_brake, backward_time: 1.5, forward_time: 1}"
CONDITIONS = (
    "{type: condition, name: slow, topic: /odom, when: msg.twist.twist.linear.x < 12, hold: 1.2, forward_time: 0}",
    "{type: condition, name: braking, topic: /imu, when: msg.linear_acceleration.x < -2, hold: 0.8, forward_time: 0}",
)


@pytest.fixture
def drive(make_drive):
    return make_drive("--start", 321, "--duration", 6)


def test_the_clip_holds_exactly_the_span_of_the_brake(drive, tmp_path):
    bench = Bench(tmp_path, f"triggers: [{BRAKE}]")
    shift = bench.replay(drive)
    (clip,), (event,) = bench.stop(), independent.events(bench.root)
    source = independent.read_bag(drive)
    assert 321 + (event["time"] - shift - source[0][1]) / SECOND == pytest.approx(324.1, abs=0.04)  # one sample

    kept, continuous = independent.payloads(clip), independent.payloads(clip.parents[1] / "continuous")
    for name in ("/points", "/camera/image_raw", "/odom", "/imu"):
        sent = [(time + shift, data) for topic, time, data in source if topic == name]
        assert kept[name] == [data for time, data in sent if event["begin"] <= time <= event["end"]]
        assert continuous[name] == ([data for _, data in sent] if name in ("/odom", "/imu") else [])
    assert len(kept["/points"]) == 25


def test_a_drive_gives_the_same_events_live_and_offline(drive, tmp_path):
    bench = Bench(tmp_path, f"triggers: [{', '.join((BRAKE, *CONDITIONS))}]")
    shift = bench.replay(drive)
    bench.stop()
    live = [(event["trigger"], event["time"]) for event in independent.events(bench.root)]
    assert {trigger for trigger, _ in live} == {"hard_brake", "slow", "braking"}
    for source, later in ((drive, shift), (bench.root / "spool", 0)):
        offline = post_process(source, config=tmp_path / "config.yaml", dry_run=True)
        assert [(event.trigger, event.time + later) for event in offline.events] == live
