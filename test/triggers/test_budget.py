"""max_per_day and probability: the rule, and offline."""

import shutil
from dataclasses import dataclass

import pytest

from smart_recorder import Firing, InputError, Trigger, post_process
from smart_recorder.config.loader import dump_config, load_config
from smart_recorder.core.model import Event
from smart_recorder.triggers.budget import apply_budgets

from support import SECOND, independent, run, samples
from support.bags import write_bag
from support.bench import LARGE, write_config

NOTE = samples.channel("/note")
HOUR = 3600


def config(folder, keys, kind="drive_event"):
    entry = f"type: '{kind}', name: t, topic: /note, backward_time: 1, forward_time: 1, {keys}"
    return load_config(write_config(folder, f"triggers: [{{{entry}}}]"))


def reasons(folder, keys, seconds):
    events = [Event(str(second), "t", "", *[round(second * SECOND)] * 3) for second in seconds]
    return [event.skipped for event in apply_budgets(events, config(folder, keys).triggers)]


def test_no_24_hours_hold_more_than_the_budget(tmp_path):
    hours = [0, 20, 23.9, 24, 25, 43.9, 44]
    found = reasons(tmp_path, "max_per_day: 2", [hour * HOUR for hour in hours])
    assert [hour for hour, reason in zip(hours, found, strict=True) if not reason] == [0, 20, 24, 44]
    assert reasons(tmp_path, "max_per_day: 0", [0]) == ["max_per_day"]


def test_the_share_that_is_drawn_is_the_probability_and_only_that_is_charged(tmp_path):
    assert 420 < reasons(tmp_path, "probability: 0.25", range(2000)).count(None) < 580  # four standard deviations
    assert set(reasons(tmp_path, "probability: 0", range(200))) == {"probability"}
    assert set(reasons(tmp_path, "probability: 1", range(200))) == {None}
    assert reasons(tmp_path, "probability: 0.1, max_per_day: 5", range(2000)).count(None) == 5


@pytest.mark.parametrize("keys", ["probability: 50", "probability: 10%", "max_per_day: -1", "max_per_day: 2.5"])
def test_a_budget_that_makes_no_sense_is_refused_by_line(tmp_path, keys):
    with pytest.raises(InputError, match=f"line 1: '{keys.partition(':')[0]}' is"):
        config(tmp_path, keys)


def test_one_name_has_one_budget(tmp_path):
    with pytest.raises(InputError, match="two triggers are named 'swerve'"):
        load_config(write_config(tmp_path, "triggers: [{type: swerve, max_per_day: 1}, {type: swerve}]"))


@dataclass(kw_only=True)
class Detector(Trigger):
    probability: float = 0.0

    def on_message(self, now, message):
        return Firing()


@pytest.fixture
def bag(tmp_path):
    seconds = range(0, 200, 10)
    messages = [samples.message(channel, second) for second in seconds for channel in (NOTE, LARGE)]
    return write_bag(tmp_path / "drive", [samples.message(LARGE, -2), *messages, samples.message(LARGE, 200)])


def test_a_class_can_give_its_own_default_budget(tmp_path, bag):
    loaded = config(tmp_path, "max_per_day: 19", f"{__name__}:Detector")
    assert load_config(write_config(tmp_path, dump_config(loaded))) == loaded
    events = post_process(bag, config=loaded, dry_run=True).events
    assert [event.skipped for event in events] == ["probability"] * 20


def test_a_copy_of_the_source_draws_the_same_events(tmp_path, bag):
    copy, loaded = shutil.copytree(bag, tmp_path / "copy"), config(tmp_path, "probability: 0.5")
    first, second = ([e.skipped for e in post_process(b, config=loaded, dry_run=True).events] for b in (bag, copy))
    assert first == second and set(first) == {None, "probability"}


@pytest.mark.parametrize("layout", ["merged", "clips"])
def test_an_event_over_budget_is_listed_and_keeps_nothing(tmp_path, bag, layout):
    out = tmp_path / "out"
    result = post_process(bag, out, config=config(tmp_path, "max_per_day: 2"), layout=layout)
    assert result.topics["/large"].kept_messages == 2
    events, names = independent.events(out), sorted(path.name for path in out.glob("clips/*"))
    assert [event["skipped"] for event in events] == [None] * 2 + ["max_per_day"] * 18
    assert [event["clip"] for event in events] == (names or [None] * 2) + [None] * 18
    assert run("verify", out).returncode == 0
    assert run("report", out, "-o", tmp_path / "report.html").returncode == 0
    assert (tmp_path / "report.html").read_text().count("It has no clip") == 18
