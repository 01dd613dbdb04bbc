"""`topics.sample`: one message of a large topic in so many seconds, live and offline."""

import random
import shutil

import pytest

from smart_recorder import InputError, Reader, post_process
from smart_recorder.config.loader import dump_config, parse_config
from smart_recorder.config.names import resolve_names
from smart_recorder.core.model import Message

import support
from support import independent, samples
from support.bags import IMAGE, braking_drive, write_bag
from support.bench import Bench, span, ticks, write_config

SAMPLE = "topics: {sample: {/large: 2}}\n"


def continuous(bench):
    return independent.runs(bench.root)[0] / "continuous"


def test_a_live_run_has_samples_and_reads_as_a_whole_without_doubles(tmp_path):
    bench = Bench(tmp_path, SAMPLE)
    bench.advance(5.9)
    bench.event(2, 1)
    bench.advance(6)
    (clip,) = bench.stop()
    run = continuous(bench).parent
    assert (ticks(continuous(bench), "/large"), ticks(clip, "/large")) == (list(range(1, 120, 20)), span(4, 7))
    whole = [int(message.data.split()[0]) for message in Reader(run).messages("/large")]
    assert whole == sorted({*range(1, 120, 20), *span(4, 7)})
    offline = post_process(bench.root / "spool", tmp_path / "cut", config=bench.config, layout="clips").output
    assert independent.read_bag(offline / "continuous") == independent.read_bag(continuous(bench))
    assert "gap" not in support.run("verify", run).stdout
    assert support.run("verify", "--payloads", run, bench.root / "spool").returncode == 0


@pytest.mark.parametrize("seed", range(4))
def test_crashes_of_the_restorer_change_no_sample(tmp_path, seed):
    source = random.Random(seed)
    config = "triggers: []\nmax_backward_time: 0\nspool: {segment_time: 0.5}\ntopics: {sample: {/large: %s}}"
    period = source.choice([1, 7, 130])
    bench = Bench(tmp_path, config % (period / 10))
    for _ in range(8):
        bench.advance(source.randint(1, 60) / 10)
        shutil.copytree(bench.root, tmp_path / "at the crash")
        bench.restorer.close()
        for name in (".state", continuous(bench).parent.name):
            shutil.rmtree(bench.root / name)
            shutil.copytree(tmp_path / "at the crash" / name, bench.root / name)
        shutil.rmtree(tmp_path / "at the crash")
        bench.start_restorer()
    bench.stop()
    last = bench.elapsed // 10**8
    assert ticks(continuous(bench), "/small") == list(range(1, last + 1))
    assert ticks(continuous(bench), "/large") == list(range(1, last + 1, period))


def test_samples_are_kept_without_the_small_topics(tmp_path):
    bench = Bench(tmp_path, SAMPLE + "triggers: [{type: small_topics, enabled: false}]")
    bench.advance(5)
    bench.stop()
    offline = post_process(bench.root / "spool", tmp_path / "cut", config=bench.config, layout="clips").output
    for bag in (continuous(bench), offline / "continuous"):
        assert (set(independent.payloads(bag)), ticks(bag, "/large")) == ({"/large"}, [1, 21, 41])


@pytest.mark.parametrize("layout", ["merged", "clips"])
def test_post_process_and_its_dry_run_keep_each_message_once(tmp_path, layout):
    bag, config = braking_drive(tmp_path / "bag"), write_config(tmp_path, "topics: {sample: {'/im*': 5}}")
    result = post_process(bag, config=config, layout=layout)
    expected = sorted({*range(0, 600, 50), *span(15.1, 50.1)})
    assert [m.time for m in Reader(result.output).messages("/image")] == [samples.at(n / 10) for n in expected]
    dry = post_process(bag, config=config, layout=layout, dry_run=True)
    assert result.topics["/image"].kept_messages == dry.topics["/image"].kept_messages == len(expected)
    assert support.run("verify", result.output).returncode == 0


def test_samples_do_not_pass_for_the_whole_topic(tmp_path):
    config = write_config(tmp_path, "topics: {sample: {/image: 5}}\ntriggers: []")
    run = post_process(braking_drive(tmp_path / "bag"), config=config, layout="clips").output
    config = write_config(tmp_path, "triggers: [{type: hard_brake}, {type: silence, topic: /image, timeout: 1}]")
    for number, source in enumerate((run, run / "continuous")):
        result = post_process(source, tmp_path / str(number), config=config, layout="clips")
        assert [event.trigger for event in result.events] == ["hard_brake"]
        assert not independent.clip_json(*independent.clips(result.output))["complete"]


def test_jitter_and_equal_times_give_one_sample_in_each_period(tmp_path):
    source = random.Random(1)
    times = [samples.at(n + source.uniform(0, 0.05) * (n > 0)) for n in range(30)]
    bag = write_bag(tmp_path / "bag", [Message(IMAGE, time, data, 0) for time in times for data in (b"a", b"b")])
    merged = post_process(bag, config=write_config(tmp_path, "topics: {sample: {/image: 1}}")).output
    assert independent.read_bag(merged) == [("/image", time, b"a") for time in times]


def test_a_pattern_without_effect_gets_a_warning(tmp_path):
    config = write_config(tmp_path, "topics: {sample: {/odom: 5, /cam: 5}}")
    assert post_process(braking_drive(tmp_path / "bag"), config=config, dry_run=True).warnings == [
        "topics.sample has /odom, which matches only small topics; list them in topics.large",
        "topics.sample has /cam, which matches no recorded topic",
    ]


def test_the_most_specific_pattern_counts_and_relative_ones_follow_the_namespace():
    config = parse_config(b"topics: {sample: {'cam/*': 1, cam/rear: 10, '*': 60}}", "the config")
    sample = parse_config(dump_config(resolve_names(config, "/r1")).encode(), "the dump").topics.sample
    assert [sample.of(topic) for topic in ("/r1/cam/front", "/r1/cam/rear", "/cam/front")] == [1, 10, 60]


@pytest.mark.parametrize("typed", ["5", "[/cam]", "{/cam: 0}", "{/cam: 5s}", "{/cam:5}", "{/cam/.*: 5}"])
def test_a_mistake_is_refused_by_line(typed):
    with pytest.raises(InputError, match=r"line 2: .*'sample'"):
        parse_config(f"topics:\n  sample: {typed}".encode(), "the config")
