import csv
import random

import numpy as np
import pytest

from smart_recorder import InputError, post_process
from smart_recorder.bags.mcap.reader import McapReader
from smart_recorder.core.model import Message
from smart_recorder.offline import layouts

from support import SECOND, independent, samples
from support.bags import IMAGE, ODOM, braking_drive, write_bag
from support.bench import INTERVALS, write_config


def speed_bag(path, table):
    with table.open() as file:
        rows = list(csv.reader(file))[1:]
    return write_bag(path, [samples.message(ODOM, float(r[0]), twist__twist__linear__x=float(r[1])) for r in rows])


@pytest.mark.parametrize(
    ("log", "brakes"), [("indy_putnam_road_course.csv", [324.1, 422.9, 462.6]), ("comma2k19/speed.csv", [])]
)
def test_real_drives_give_their_hard_brakes(data, tmp_path, log, brakes):
    result = post_process(speed_bag(tmp_path / "bag", data / "vehicle" / log), dry_run=True)
    assert [(event.time - samples.START) / SECOND for event in result.events] == pytest.approx(brakes, abs=0.1)
    assert result.topics["/odom"].messages > 1000


def test_a_regular_interval_fires_all_through_a_long_recording_but_not_across_a_jump_of_the_clock(tmp_path):
    seconds = [*range(1201), *range(10**6, 10**6 + 3)]
    bag = write_bag(tmp_path / "bag", [samples.message(ODOM, second) for second in seconds])
    config = write_config(tmp_path, "triggers: [{type: regular_interval, period: 1}]")
    events = post_process(bag, config=config, dry_run=True).events
    assert [event.time for event in events] == [samples.at(second) for second in seconds if second not in (0, 10**6)]


def random_stream(source):
    channels = [samples.channel("/small"), IMAGE, samples.channel("/map", IMAGE.type, qos=(samples.LATCHED,))]
    messages, spans = [], []
    for number, second in enumerate(sorted(source.randrange(200) for _ in range(source.randrange(1, 300)))):
        time = samples.at(second)
        if source.random() < 0.03:
            spans.append((time - source.randrange(30) * SECOND, time + source.randrange(10) * SECOND))
            messages.append(Message(INTERVALS, time, samples.interval(time, *spans[-1], id=str(number)), time))
        else:
            channel = source.choices(channels, [10, 10, 1])[0]
            size = source.choice([4, 90_000] if channel is IMAGE else [4])
            messages.append(Message(channel, time, str(number).encode().ljust(size), time))
    return [(m.channel.topic, m.time, m.data) for m in messages], spans, messages


@pytest.mark.parametrize("seed", range(12))
def test_both_layouts_keep_what_a_plain_filter_keeps(tmp_path, seed):
    plain, spans, messages = random_stream(random.Random(seed))
    bag = write_bag(tmp_path / "bag", messages, ["mcap", "sqlite3"][seed % 2])
    config = write_config(tmp_path, "max_clip_time: 45")
    kept = [m for m in plain if m[0] not in ("/image", "/map") or any(begin <= m[1] <= end for begin, end in spans)]

    dry = post_process(bag, config=config, dry_run=True)
    merged = post_process(bag, config=config)
    assert merged.output == tmp_path / "bag_restored"
    assert (dry.events, dry.topics) == (merged.events, merged.topics)
    assert sorted((event["begin"], event["end"]) for event in independent.events(merged.output)) == sorted(spans)

    run = post_process(bag, tmp_path / "run", config=config, layout="clips").output
    assert sorted(independent.read_bag(run / "continuous")) == sorted(
        m for m in plain if m[0] not in ("/image", "/map")
    )
    clips = []
    for clip in independent.clips(run):
        begin, end = (independent.clip_json(clip)[key] for key in ("begin", "end"))
        carried = [("/map", begin, data) for topic, time, data in plain if topic == "/map" and time < begin][-1:]
        assert sorted(independent.read_bag(clip)) == sorted(carried + [m for m in plain if begin <= m[1] <= end])
        clips.append((begin, end))
    maps = [m for m in plain if m[0] == "/map"]
    starts = [begin for begin, _ in clips] + [2**63]
    state_times = {max((time for _, time, _ in maps if time < start), default=None) for start in starts}
    states = [m for m in maps if m[1] in state_times and m not in kept]
    assert sorted(independent.read_bag(merged.output)) == sorted(kept + states)
    assert all(any(first <= begin and end <= last for first, last in clips) for begin, end in spans)


def test_large_messages_outside_the_spans_are_not_even_read(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).bytes(400_000)
    messages = [
        Message(c, samples.at(n), noise if c is IMAGE else b"\0\1\0\0", 0)
        for n in range(50)
        for c in (IMAGE, samples.channel("/a"))
    ]
    bag, read, sizes = write_bag(tmp_path / "bag", messages), McapReader._read, []
    monkeypatch.setattr(
        McapReader, "_read", lambda self, at, size: sizes.append(len(data := read(self, at, size))) or data
    )
    assert len(independent.read_bag(post_process(bag).output)) == 50
    assert sum(sizes) < 50 * len(noise) / 5


def test_a_topic_is_the_same_with_or_without_its_slash(tmp_path):
    bag = braking_drive(tmp_path / "bag", odometry=samples.channel("odom", ODOM.type))
    assert [event.time for event in post_process(bag, dry_run=True).events] == [samples.at(40.1)]


def test_a_misspelt_field_is_an_error_that_names_the_real_ones(tmp_path):
    config = write_config(tmp_path, "triggers: [{type: hard_brake, field: twist.twist.linaer.x}]")
    with pytest.raises(InputError, match=r"no field 'linaer'.*linear, angular"):
        post_process(braking_drive(tmp_path / "bag"), config=config)
    assert not (tmp_path / "bag_restored").exists()


def test_a_topic_that_never_appears_is_a_warning_unless_the_trigger_is_a_default(tmp_path):
    bag, config = braking_drive(tmp_path / "bag"), write_config(tmp_path, "triggers: [{type: swerve, topic: /wheel}]")
    assert post_process(bag, config=config, dry_run=True).warnings == [
        "trigger swerve watches /wheel, which never appears in the source"
    ]
    assert post_process(bag, dry_run=True).warnings == []


def test_silence_fires_offline_on_a_large_topic(tmp_path):
    bag = write_bag(tmp_path / "bag", [samples.message(IMAGE, second) for second in (0, 1, 2, 9, 10, 10.5)])
    config = write_config(tmp_path, "triggers: [{type: silence, topic: /image, timeout: 2}]")
    assert [event.time for event in post_process(bag, config=config).events] == [samples.at(4)]


def test_an_output_is_never_overwritten_or_put_into_the_source(tmp_path):
    bag = braking_drive(tmp_path / "bag")
    post_process(bag)
    with pytest.raises(InputError, match="already exists"):
        post_process(bag)
    with pytest.raises(InputError, match="inside the source"):
        post_process(bag, bag / "cut")


def test_a_failed_run_leaves_nothing(tmp_path, monkeypatch):
    bag = braking_drive(tmp_path / "bag")

    def fail(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(layouts.ClipWriter, "finish", fail)
    with pytest.raises(OSError, match="No space"):
        post_process(bag, layout="clips")
    assert list(tmp_path.iterdir()) == [bag]


def test_a_dry_run_writes_nothing_and_predicts_the_size(make_drive, tmp_path):
    drive = make_drive("--start", 321, "--duration", 6)
    config = write_config(
        tmp_path, "triggers: [{type: hard_brake, backward_time: 1, forward_time: 1}]\ntrigger_log_file_path: log"
    )
    expected = post_process(drive, tmp_path / "out", config=config, dry_run=True).size
    assert list(tmp_path.iterdir()) == [config]
    assert expected == pytest.approx(post_process(drive, tmp_path / "out", config=config).size, rel=0.15)


def test_sqlite3_output_goes_through_rosbag2(tmp_path):
    pytest.importorskip("rosbag2_py")
    result = post_process(braking_drive(tmp_path / "bag"), config=write_config(tmp_path, "output: {storage: sqlite3}"))
    assert (len(independent.read_bag(result.output)), len(list(result.output.glob("*.db3")))) == (951, 1)
