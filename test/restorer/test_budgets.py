"""max_per_day on the robot, whatever restarts and whatever the clock does."""

import shutil

import pytest

from smart_recorder.config.schema import Config
from smart_recorder.core.model import Event
from smart_recorder.restorer.events.budget_ledger import BudgetLedger, Moment
from smart_recorder.restorer.journal import Journal
from smart_recorder.restorer.problems import Problems
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.triggers.budget import Budget

from support import SECOND, independent, run, samples
from support.bench import Bench, as_sent

HOUR = 3600 * SECOND


def fire(bench, **options):
    event = Event(f"{bench.elapsed:016x}", "t", "", bench.now, bench.now, bench.now)
    for channel, data in as_sent(event, Budget(max_per_day=2)):
        bench.publish(channel, data)
    bench.advance(1, **options)


def test_a_budget_outlives_its_run_and_a_setting_of_the_clock(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(1)
    fire(bench)
    bench.stop()
    shutil.rmtree(independent.runs(bench.root)[0])
    shutil.rmtree(bench.output.spool)
    bench.step += 48 * HOUR
    bench.start_recorder(launch="second")
    bench.start_restorer()
    bench.advance(1)
    fire(bench)
    bench.step += 48 * HOUR
    bench.advance(1)
    fire(bench)
    (clip,) = bench.stop()
    events = independent.events(bench.root)
    assert [(event["clip"], event["skipped"]) for event in events] == [(clip.name, None), (None, "max_per_day")]
    assert "no clip of" not in run("verify", clip.parents[1]).stderr


def test_a_simulations_day_is_in_sim_time_and_a_reset_does_not_renew_it(tmp_path):
    bench, clock = Bench(tmp_path, "use_sim_time: true"), samples.channel("/clock", "rosgraph_msgs/Clock")
    for number, hours in enumerate((1, 2, 3, 25.5, 25.6, 1)):
        for _ in range(2):
            bench.publish(clock, samples.cdr(clock.type, clock=samples.stamp(time := round(hours * HOUR))))
            bench.advance(0.1)
        for channel, data in as_sent(Event(f"{number:016x}", "t", "", time, time, time), Budget(max_per_day=2)):
            bench.publish(channel, data)
        bench.advance(1)
    bench.stop()
    assert len(independent.runs(bench.root)) == 2
    kept = {event["id"]: not event["skipped"] for event in independent.events(bench.root)}
    assert [kept[key] for key in sorted(kept)] == [True, True, False, True, False, False]


def test_an_event_is_charged_once_if_its_journaling_fails(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    bench.advance(1)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", lambda *_: 1 / 0)
        fire(bench)
    bench.start_restorer()
    fire(bench)
    fire(bench)
    assert len(bench.stop()) == 2
    assert [event["skipped"] for event in independent.events(bench.root)] == [None, None, "max_per_day"]


def test_a_damaged_ledger_is_reported_and_stops_no_clip(tmp_path):
    bench = Bench(tmp_path)
    (bench.output.state / "budgets.json").write_text('{"spent": 3}')
    bench.start_restorer()
    bench.advance(1)
    fire(bench)
    assert len(independent.clips(bench.root)) == 1
    assert "budgets.json was set aside" in (bench.root / "problems.log").read_text()


# Each step is a boot, its uptime, the date in hours or None for 1970, and whether an event gets a clip, if one comes.
@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([("a", 0, 0, True), ("a", 23, 23, False), ("a", 24, 24, True)], id="a day passes"),
        pytest.param([("a", 0, None, True), ("a", 1, 0, False), ("a", 24, 23, True)], id="set after 1970"),
        pytest.param([("a", 0, 0, True), ("a", 1, -99, False), ("a", 24, -76, True)], id="set back"),
        pytest.param([("a", 0, 0, True), ("b", 0, 23, False), ("c", 0, 24, True)], id="off overnight"),
        pytest.param([("a", 0, 0, True), ("b", 0, None, False), ("b", 1, 5, False)], id="a short stop, then 1970"),
        pytest.param([("a", 0, 0, True), ("b", 0, None, False), ("b", 1, 30, True)], id="a long stop, then 1970"),
        pytest.param([("a", 0, None, True), ("b", 0, 0, False), ("c", 0, 24, True)], id="dated only later"),
        pytest.param([("a", 0, -999, True), ("a", 0, 0, None), ("b", 0, 1, False)], id="corrected before a reboot"),
        pytest.param(
            [("a", 0, None, True), ("a", 13, None, None), ("b", 0, None, False), ("b", 11, None, True)], id="never set"
        ),
    ],
)
def test_a_day_is_24_hours_whatever_the_clock_says(tmp_path, steps):
    output = OutputFolder(tmp_path, Config())
    output.prepare()
    for number, (boot, uptime, date, expected) in enumerate(steps):
        ledger = BudgetLedger(output, Problems(output))
        moment = Moment(boot, uptime * HOUR, uptime * HOUR if date is None else samples.START + date * HOUR)
        if expected is not None:
            event = Event(str(number), "t", "", *[moment.date] * 3)
            assert (ledger.decide(event, event.id, Budget(max_per_day=1), moment) is None) == expected, number
        ledger.advance(moment)
        ledger.save()
