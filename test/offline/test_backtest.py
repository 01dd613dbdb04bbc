"""The verb backtest, against what post_process makes of the same source."""

import json
import os

import pytest

from smart_recorder import post_process
from smart_recorder.bags import metadata
from smart_recorder.bags.mcap.reader import McapReader

from support import independent, run, samples
from support.bags import IMAGE, ODOM, braking_drive, fingerprint, write_bag
from support.bench import INTERVALS, write_config

CONFIG = """triggers:
  - {type: condition, name: fast, topic: /odom, when: msg.twist.twist.linear.x > 5, value: msg.twist.twist.linear.x,
     backward_time: 1, forward_time: 1, max_per_day: 2}
  - {type: condition, name: bare, topic: /odom, when: msg.twist.twist.linear.x > 25, keep: [],
     backward_time: 1, forward_time: 1}
  - {type: silence, name: absent, topic: /nothing}
"""


def backtest(*words, status=0):
    result = run("backtest", *words, "--json")
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, CONFIG)


@pytest.fixture
def bag(tmp_path):
    """36 s with three bursts of speed, and a mark."""
    speeds, messages = {50: 10.0, 150: 30.0, 250: 20.0}, []
    for tick in range(361):
        messages.append(samples.message(ODOM, tick / 10, twist__twist__linear__x=speeds.get(tick, 0.0)))
        messages.append(samples.message(IMAGE, tick / 10, format="x" * 100))
    mark = samples.interval(samples.at(35), samples.at(34), samples.at(36))
    return write_bag(tmp_path / "bag", [*messages, (INTERVALS, samples.at(36), mark)])


def test_it_gives_firings_values_budgets_and_bytes(bag, config):
    before = fingerprint(bag.parent)
    found = backtest(bag, "--config", config)
    assert fingerprint(bag.parent) == before
    fast, bare, absent = found["triggers"].values()
    assert (fast["firings"], fast["within_budget"], fast["skipped"]) == (3, 2, {"max_per_day": 1})
    assert (fast["per_hour"], fast["by_hour"]) == (pytest.approx(300), {"2023-11-14T22:00Z": 3})
    assert [fast["values"][key] for key in ("count", "min", "median", "max")] == [3, 10, 20, 30]
    assert (absent["hours"], absent["per_hour"]) == (0, None)
    odom, image = (len(independent.payloads(bag)[topic][0]) for topic in ("/odom", "/image"))
    assert (fast["bytes"], fast["large_bytes"], bare["bytes"]) == (42 * (odom + image), 42 * image, 21 * odom)
    assert (found["firings"], found["bytes"]) == (4, fast["bytes"])
    cut = post_process(bag, config=config, dry_run=True)
    assert [(e["trigger"], e["time"], e["skipped"]) for e in found["sources"][0]["events"]] == [
        (event.trigger, event.time, event.skipped) for event in cut.events[:-1]
    ]


@pytest.mark.parametrize(("layout", "part"), [("clips", ""), ("clips", "continuous"), ("merged", "")])
def test_a_source_that_was_cut_says_which_sizes_it_cannot_show(tmp_path, bag, config, layout, part):
    whole = backtest(bag, "--config", config)
    source = post_process(bag, config=config, layout=layout).output / part
    again = backtest(source, "--config", config)
    assert again["triggers"]["bare"] == whole["triggers"]["bare"]
    assert again["triggers"]["fast"]["bytes"] == (None if part else whole["triggers"]["fast"]["bytes"])
    config = write_config(tmp_path, CONFIG.replace("max_per_day: 2", "max_per_day: 3"))
    more = backtest(source, "--config", config)
    assert (more["firings"], more["bytes"], more["events_not_shown"]) == (4, None, 3 if part else 1)
    assert "at least" in run("backtest", source, "--config", config).stdout


def test_hours_that_retention_deleted_do_not_count(tmp_path, bag):
    config = write_config(tmp_path, CONFIG + "output: {segment_time: 10}")
    folder = post_process(bag, config=config, layout="clips").output / "continuous"
    first, *rest = metadata.load_files(folder)
    (folder / first.name).unlink()
    metadata.store_files(folder, rest)
    fast = backtest(folder.parent, "--config", config)["triggers"]["fast"]
    assert (fast["firings"], fast["hours"] * 3600) == (3, pytest.approx(2 + 26))


def test_samples_are_counted_as_post_process_keeps_them(tmp_path):
    bag, config = braking_drive(tmp_path / "bag"), write_config(tmp_path, "triggers: []\ntopics: {sample: {/image: 7}}")
    kept = independent.payloads(post_process(bag, config=config).output)["/image"]
    assert backtest(bag, "--config", config)["sample_bytes"] == sum(map(len, kept)) > 0


def test_a_runs_clips_are_not_read_for_a_trigger_on_a_small_topic(tmp_path, bag, config, monkeypatch):
    source, topics, load = post_process(bag, config=config, layout="clips").output, set(), McapReader.batches

    def spy(*arguments):
        for batch in load(*arguments):
            topics.update(message.channel.topic for message in batch)
            yield batch

    monkeypatch.setattr("smart_recorder.bags.reader._PROBED_MESSAGES", 0)  # opening a bag looks at its first chunk
    monkeypatch.setattr(McapReader, "batches", spy)
    assert backtest(source, "--config", config)["firings"] == 4
    assert topics == {"/odom"}


def test_a_bad_source_does_not_stop_the_others(tmp_path, bag, config):
    (tmp_path / "bad.mcap").write_text("not a bag")
    found = backtest(bag, tmp_path / "bad.mcap", bag / ".." / "bag", "--config", config, "--jobs", 2, status=2)
    assert (found["firings"], found["failed"]) == (4, 1)
    assert [bool(source["error"]) for source in found["sources"]] == [False, True]


def test_damage_is_reported(tmp_path):
    bag = braking_drive(tmp_path / "bag")
    os.truncate(bag / "bag.mcap", 2_500_000)
    assert backtest(bag, status=1)["sources"][0]["damage"]
