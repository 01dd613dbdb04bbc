import pytest

from smart_recorder import InputError, load_config, post_process
from smart_recorder.cli.main import main
from smart_recorder.config.schema import Config
from smart_recorder.core.model import Message
from smart_recorder.core.topics import is_replayed

from support import SECOND, independent, samples
from support.bags import braking_drive, write_bag
from support.bench import Bench


def intervals(namespace):
    return samples.channel(f"{namespace}/smart_recorder/intervals", "smart_recorder/Interval")


def static_info(namespace):
    return samples.channel(f"{namespace}/smart_recorder/static_info")


def two_robots(path, *owners):
    messages = [samples.message(static_info(namespace), 0, data="") for namespace in owners]
    time = samples.START + SECOND
    messages += [
        Message(intervals(name), time, samples.interval(time, time, time, name), time) for name in ("/a", "/b")
    ]
    return write_bag(path, messages)


def triggers(bag, **options):
    return [event.trigger for event in post_process(bag, dry_run=True, **options).events]


def test_the_namespace_is_the_recordings_own_unless_one_is_given(tmp_path):
    bag = two_robots(tmp_path / "bag", "/b")
    assert (triggers(bag), triggers(bag, namespace="a"), triggers(bag, namespace="/")) == (["/b"], ["/a"], [])
    assert triggers(bag, config=Config(namespace="a")) == ["/a"]


def test_a_bag_of_several_robots_needs_a_namespace(tmp_path):
    with pytest.raises(InputError, match="/a, /b; choose one with --namespace"):
        triggers(two_robots(tmp_path / "bag", "/a", "/b"))


def test_relative_trigger_topics_follow_the_namespace_in_jobs_too(tmp_path):
    bag = braking_drive(tmp_path / "drive", samples.channel("/a/odom", "nav_msgs/Odometry"))
    assert triggers(bag, config=load_config("default"), namespace="a") == ["hard_brake"]
    assert main(["post_process", str(bag), "--namespace=a", "--jobs=1", "-o", str(tmp_path / "out")]) == 0
    assert [event["trigger"] for event in independent.events(tmp_path / "out")] == ["hard_brake"]


def test_an_unfinished_run_keeps_its_events_when_finished_with_no_namespace(tmp_path):
    bench = Bench(tmp_path, "namespace: a")
    bench.publish(static_info("/a"), b"")
    for name in ("/a", "/b", ""):
        bench.publish(intervals(name), samples.interval(bench.now, bench.now, bench.now + SECOND, f"of {name}"))
    bench.advance(2, restore=False)
    assert bench.session.close(10)
    assert main(["finish", str(bench.root), "--config", "default"]) == 0
    assert [event["trigger"] for event in independent.events(bench.root)] == ["of /a"]


def test_no_robots_control_topics_are_replayed_unasked():
    assert not is_replayed("/a/smart_recorder/intervals", ("*",))
    assert is_replayed("/a/smart_recorder/intervals", ("/a/smart_recorder/intervals",))
