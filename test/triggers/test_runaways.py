"""A user's trigger that hangs or runs away is cut off, and the others go on."""

import sys

import pytest
import yaml

from smart_recorder import post_process
from smart_recorder.recorder.trigger_set import TriggerSet
from smart_recorder.triggers import host, isolated
from smart_recorder.triggers.spec import TriggerSpec

from support import samples, wait_for
from support.bags import write_bag
from support.bench import write_config

MODULE = """
import ctypes, os, time
from dataclasses import dataclass
from smart_recorder import Firing, Trigger

@dataclass(kw_only=True)
class Wild(Trigger):
    act: str = ""

    def on_message(self, now, message):
        return eval(self.act) if message.data == "1" else Firing(message.data)
"""
MESSAGES = [samples.message(samples.channel("/text"), n, data=str(n)) for n in range(3)]
OTHER = "{name: other, type: condition, topic: /text, when: msg.data == '2'}"


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "wild.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    del sys.modules["wild"]


def wild(act):
    return f"{{type: 'wild:Wild', topic: /text, act: '{act}'}}"


def cut(folder, act):
    config = write_config(folder, f"triggers: [{wild(act)}, {OTHER}]")
    result = post_process(write_bag(folder / "bag", MESSAGES), config=config, dry_run=True)
    return [event.trigger for event in result.events], "\n".join(result.warnings)


@pytest.mark.parametrize(
    ("act", "limit", "cause"),
    [
        ("ctypes.PyDLL(None).sleep(600)", {"CALL_LIMIT": 1.0}, "did not return from a call in 1 s"),
        ("[os.urandom(10**6) for _ in range(500)]", {"MEMORY_LIMIT": 10**7}, "grew by more than 0.01 GB"),
        ("os._exit(3)", {}, "ended its process with status 3"),
    ],
)
def test_offline_it_is_cut_off_and_its_earlier_events_stay(tmp_path, monkeypatch, act, limit, cause):
    for name, value in limit.items():
        monkeypatch.setattr(isolated, name, value)
    triggers, warnings = cut(tmp_path, act)
    assert triggers == ["Wild", "other"]
    assert f"trigger Wild: was cut off, since it {cause}" in warnings


def test_a_flood_of_events_is_bounded(tmp_path):
    triggers, warnings = cut(tmp_path, "[Firing()] * 10000")
    assert triggers == ["Wild"] * host.MAX_EVENTS + ["other"]
    assert "trigger Wild: fired more than" in warnings


def test_live_the_others_do_not_wait_for_it(monkeypatch):
    monkeypatch.setattr(isolated, "CALL_LIMIT", 1.0)
    specs = [TriggerSpec.from_yaml(yaml.compose(entry)) for entry in (wild("time.sleep(600)"), OTHER)]
    triggers = TriggerSet(specs, 100)
    events = [event for message in MESSAGES for event in triggers.feed(message)] + triggers.advance(samples.at(9))
    assert "other" in [event.trigger for event in events]
    assert not triggers.faults
    wait_for(lambda: events.extend(triggers.advance(samples.at(9))) or triggers.faults, "the report")
    assert triggers.faults["Wild"].startswith("was cut off")
    assert sorted(event.trigger for event in events) == ["Wild", "other"]
