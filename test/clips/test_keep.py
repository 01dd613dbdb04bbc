"""The trigger key `keep`: which large topics a clip holds, and what its clip.json says of the others."""

import random

import pytest

from smart_recorder import InputError, Reader, post_process
from smart_recorder.config.loader import dump_config, parse_config
from smart_recorder.config.names import resolve_names
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.triggers.engine import TriggerEngine

import support
from support import SECOND, independent, samples
from support.bags import IMAGE, write_bag
from support.bench import Bench, span, ticks, write_config

CUE = samples.channel("/cue", "std_msgs/String")
FRONT, REAR = (samples.channel(f"/cam/{name}", IMAGE.type) for name in ("front", "rear"))
POINTS = samples.channel("/points", "sensor_msgs/PointCloud2")
MAP = samples.channel("/map", IMAGE.type, qos=(samples.LATCHED,))


def config_text(**keeps):
    """A trigger for each word on /cue, with a span of 2 s to either side."""
    return "triggers:\n" + "".join(
        f"""  - {{type: condition, name: {name}, topic: /cue, when: 'msg.data == "{name}"', keep: {keep},"""
        " backward_time: 2, forward_time: 2}\n"
        for name, keep in keeps.items()
    )


def drive(path, cues, maps=(0,)):
    """20 s at 10 Hz. Each large message says its tick."""
    messages = []
    for tick in range(200):
        messages.append(samples.message(CUE, tick / 10, data=cues.get(tick, "")))
        large = [FRONT, REAR, POINTS, *([MAP] if tick in maps else [])]
        messages += [Message(channel, samples.at(tick / 10), b"%d" % tick, 0) for channel in large]
    return write_bag(path, messages)


def cut(folder, bag, text, layout="clips", name="cut"):
    return post_process(bag, folder / name, config=write_config(folder, text), layout=layout)


@pytest.fixture
def bag(tmp_path):
    return drive(tmp_path / "bag", {50: "a", 70: "b", 150: "c"}, maps=(0, 40))


OVERLAPPING = config_text(a="[/points]", b='["/cam/f*", /map]', c="[]")


def test_overlapping_events_keep_what_each_asks_for_in_its_own_span(tmp_path, bag):
    run = cut(tmp_path, bag, OVERLAPPING).output
    both, bare = independent.clips(run)
    assert (ticks(both, "/points"), ticks(both, "/cam/front")) == (span(3, 7), span(5, 9))
    assert len(independent.payloads(both)["/cue"]) == 61
    assert [m for m in independent.read_bag(both) if m[0] == "/map"] == [("/map", samples.at(5), b"40")]
    assert set(independent.payloads(bare)) == {"/cue"}
    manifest = independent.clip_json(both)
    assert (manifest["complete"], manifest["left_out"]) == (True, ["/cam/rear"])
    assert manifest["kept_spans"]["/map"] == [{"begin": samples.at(5), "end": samples.at(9), "latched_copies": 1}]
    assert independent.clip_json(bare)["complete"]
    assert [support.run("verify", "--strict", path).returncode for path in (both, bare)] == [0, 0]
    assert support.run("verify", run).returncode == 0


def test_a_merged_bag_and_a_dry_run_keep_the_same(tmp_path, bag):
    result = cut(tmp_path, bag, OVERLAPPING, "merged")
    kept = {topic: ticks(result.output, topic) for topic in ("/points", "/cam/front", "/cam/rear", "/map")}
    assert kept == {"/points": span(3, 7), "/cam/front": span(5, 9), "/cam/rear": [], "/map": [40]}
    assert post_process(bag, config=tmp_path / "config.yaml", dry_run=True).topics["/points"].kept_messages == 41


def test_a_later_copy_of_a_map_is_no_message_of_the_run(tmp_path):
    bag = drive(tmp_path / "bag", {30: "b", 120: "a", 140: "b"}, maps=(20,))
    run = cut(tmp_path, bag, OVERLAPPING).output
    assert [ticks(clip, "/map") for clip in independent.clips(run)] == [[20], [20]]
    assert [message.time for message in Reader(run).messages("/map")] == [samples.at(2)]


@pytest.mark.parametrize("layout", ["clips", "merged"])
@pytest.mark.parametrize(("keep", "complete"), [("[/points]", True), ("[]", True), ("[/cam/rear]", False), ("", False)])
def test_a_second_cut_is_complete_only_if_the_first_kept_its_topics(tmp_path, bag, layout, keep, complete):
    first = cut(tmp_path, bag, config_text(a="[/points]"), layout).output
    (clip,) = independent.clips(cut(tmp_path, first, config_text(a=keep), name="again").output)
    assert independent.clip_json(clip)["complete"] == complete


@pytest.mark.parametrize("seed", range(3))
def test_live_and_offline_clips_are_the_same(tmp_path, seed):
    source = random.Random(seed)
    cues = {tick: source.choice("abcd") for tick in source.sample(range(30, 170, 2), 7)}
    bag = drive(tmp_path / "bag", cues, maps=source.sample(range(200), 4))
    bench = Bench(tmp_path, config_text(a="/points", b='["/cam/*", /map]', c="[]", d="[/map]"))
    shift = bench.replay(bag)
    live = bench.stop()
    offline = independent.clips(post_process(bag, config=bench.config, layout="clips").output)
    assert len(live) == len(offline) > 0
    for ours, theirs in zip(live, offline, strict=True):
        kept = [(t, time - shift, data) for t, time, data in independent.read_bag(ours) if "smart_recorder" not in t]
        assert kept == independent.read_bag(theirs)
        assert independent.clip_json(ours)["left_out"] == independent.clip_json(theirs)["left_out"]


@pytest.mark.parametrize(
    ("topic", "seconds", "complete"),
    [("/cam/rear", 5, True), ("/points", 8, True), ("/points", 6, False), ("/cue", 8, False)],
)
def test_only_a_loss_of_what_is_kept_makes_a_clip_incomplete(tmp_path, bag, topic, seconds, complete):
    bench = Bench(tmp_path, OVERLAPPING)
    moment = 1000 * SECOND + seconds * SECOND
    bench.session.counters.missed(topic, (moment, moment), dropped=1)
    bench.session.counters.uncounted((moment, moment), "its state is stale", topic)
    bench.replay(bag)
    manifest = independent.clip_json(bench.stop()[0])
    assert (manifest["complete"], manifest["notes"]) == (complete, [] if complete else ["its state is stale"])


@pytest.mark.parametrize(("topic", "complete"), [("/cam/rear", True), ("/points", False)])
def test_damage_in_the_spool_counts_only_on_a_topic_that_is_kept(tmp_path, bag, monkeypatch, topic, complete):
    bench = Bench(tmp_path, OVERLAPPING + "topics: {sample: {'*': 0.001}}")  # sampling meets the damage first
    with monkeypatch.context() as patch:
        patch.setattr(bench, "restore", bench.settle)
        bench.replay(bag)
    assert bench.session.close(10)
    segment = SegmentReader(min((bench.root / "spool").glob("*.hyf"))).scan()
    entries = (entry for frame in segment.frames if frame.start > samples.at(5) for entry in frame.entries)
    entry = next(entry for entry in entries if segment.channels[entry.channel].topic == topic)
    content = bytearray(segment.path.read_bytes())
    content[entry.position + entry.size - 1] ^= 0xFF
    segment.path.write_bytes(content)
    bench.restore(final=True)
    bench.restorer.close()
    assert independent.clip_json(independent.clips(bench.root)[0])["complete"] == complete


def test_a_pattern_that_matches_nothing_gets_a_warning(tmp_path, bag):
    text = config_text(a="[/ponts, /cam, /points]")
    expected = [
        "'keep' of trigger a has /ponts, which matches no recorded topic (nearest: /points)",
        "'keep' of trigger a has /cam, which matches no recorded topic; write /cam/* for the topics under it",
    ]
    assert cut(tmp_path, bag, text).warnings == expected
    bench = Bench(tmp_path, text)
    bench.replay(bag)
    assert list(bench.restorer.snapshot.notes) == expected
    bench.stop()


def kept_by(text, namespace=""):
    config = resolve_names(parse_config(text.encode(), "the config"), namespace)
    engine = TriggerEngine(parse_config(dump_config(config).encode(), "").triggers, max_backward_time=100)
    events = engine.feed(samples.message(CUE, 0, data="a")) + engine.advance(samples.at(1))
    return events[0].keep


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("", None),
        ("[]", ()),
        ("none", ()),
        ("all", ("*",)),
        ('"/a, /b/*"', ("/a", "/b/*")),
        ("[cam/*, /points, '*/raw']", ("/r1/cam/*", "/points", "*/raw")),
    ],
)
def test_keep_as_people_type_it(typed, kept):
    assert kept_by(config_text(a=typed), "/r1") == kept


def test_a_regular_expression_is_refused():
    with pytest.raises(InputError, match=r"line 2: 'keep' has .* write a glob"):
        kept_by(config_text(a="[/cam/.*]"))
