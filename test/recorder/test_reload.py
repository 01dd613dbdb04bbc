"""A changed config is taken over with no gap, or not at all."""

import json
import shutil

import pytest

from smart_recorder import InputError, load_config
from smart_recorder.config.saved import load_saved_config
from smart_recorder.config.schema import Config
from smart_recorder.recorder.node_config import NodeConfig
from smart_recorder.recorder.privacy_condition import PrivacyCondition
from smart_recorder.recorder.saved_config import SavedConfig
from smart_recorder.recorder.startup import Overrides, Request
from smart_recorder.recorder.trigger_set import TriggerSet
from smart_recorder.spool.folders import OutputFolder

from support import independent, samples
from support.bench import Bench, span, ticks, write_config

OLD = "triggers: [{type: hard_brake}]\nmax_backward_time: 30\n"
NEW = "triggers: [{type: swerve, topic: odom}]\nmax_backward_time: 30\ntopics: {exclude: [cam]}\n"


class Launched:
    """The configs of a launcher and of its nodes."""

    def __init__(self, folder, text=OLD, namespace=None, ros_arguments=()):
        self.file, self._overrides = write_config(folder, text), Overrides(namespace=namespace)
        config, self._ros_arguments = self._overrides.apply(load_config(self.file)), ros_arguments
        self.output = OutputFolder(folder / "out", config)
        self.launcher = SavedConfig(config, self.output, "1.a")
        assert self.launcher.save()
        self.recorder, self.follower = self.start_node(), self.start_node()
        self.recorders_copy = self.recorder.lead(self.output, str(self.file))

    def start_node(self):
        request = Request(str(self.output.saved_config), self.output.root, self._overrides)
        return NodeConfig(request, self._ros_arguments, "1.a")

    def reload(self, text, **options):
        self.file.write_text(text)
        return self.recorder.reload(**options)


def test_every_node_gets_the_new_config_with_its_namespace_and_remaps(tmp_path):
    nodes = Launched(tmp_path, namespace="/r1", ros_arguments=["--ros-args", "-r", "/r1/odom:=/wheels"])
    assert nodes.reload(OLD)[1:] == ([], [])
    nodes.reload(NEW, check_only=True)
    assert not nodes.follower.is_behind
    config, changed, needs_restart = nodes.reload(NEW)
    assert (changed, needs_restart) == (["topics.exclude", "triggers"], [])
    assert (config.topics.exclude, config.triggers[0].settings.topic) == (("/r1/cam",), "/wheels")
    assert nodes.follower.is_behind
    assert nodes.follower.reload().config == nodes.start_node().current == config
    assert not nodes.follower.is_behind


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("spool: {codec: zstd}\non_clip: ['true']", ["spool.codec", "on_clip"]),
        ("static_info: {vehicle: {name: new}}", ["static_info.vehicle.name"]),
        ("namespace: r2", ["namespace"]),
        ("upload: {to: 's3://fleet'}", ["upload"]),
    ],
)
def test_keys_that_need_a_restart_are_named_and_not_saved(tmp_path, text, keys):
    nodes = Launched(tmp_path)
    assert nodes.reload(NEW + text)[1:] == (["topics.exclude", "triggers"], keys)
    assert load_saved_config(nodes.output.saved_config) == nodes.recorder.current
    assert nodes.reload(NEW)[1:] == ([], [])


def test_small_topics_cannot_be_turned_off_in_a_run(tmp_path):
    change = Launched(tmp_path).reload(OLD.replace("]", ", {type: small_topics, enabled: false}]"))
    assert (change.config.keeps_small_topics, change.needs_restart) == (True, ["triggers.small_topics"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("triggers: []\ntopics: {exclud: [/a]}", "line 2: unknown key"),
        ("triggers:\n- type: swerve\n- {type: hard_brake, backward_time: 50}", "line 3: .*needs a restart"),
        ("\n", "is empty"),
        ("triggers: [\n", "line 2: not valid YAML"),
    ],
)
def test_a_bad_file_is_refused_by_line_and_changes_no_node(tmp_path, text, cause):
    nodes = Launched(tmp_path)
    config = nodes.reload(NEW).config
    with pytest.raises(InputError, match=cause):
        nodes.reload(text)
    assert nodes.recorder.current == nodes.follower.reload().config == nodes.start_node().current == config


@pytest.mark.parametrize("mishap", ["removed", "removed before the launcher looked", "cut short"])
def test_the_reloaded_config_is_the_one_that_is_put_back(tmp_path, mishap):
    nodes = Launched(tmp_path)
    config, path = nodes.reload(NEW).config, nodes.output.saved_config
    if mishap != "removed before the launcher looked":
        nodes.launcher.save()
    if mishap == "cut short":
        path.write_bytes(path.read_bytes()[:200])
    else:
        shutil.rmtree(nodes.output.root)
    nodes.launcher.save()
    if mishap == "removed before the launcher looked":
        nodes.recorders_copy.save()
        nodes.launcher.save()
    assert nodes.start_node().current == config
    assert path.stat().st_mode & 0o777 == 0o600
    assert SavedConfig(Config(), nodes.output, "2.b").save()
    assert load_config(path) == Config()


def reload(bench, text):
    bench.config = config = load_config(write_config(bench.root.parent, text))
    condition = PrivacyCondition(config.privacy) if config.privacy else None
    bench.session.reconfigure(config.topics, condition, bench.reading)
    bench.restorer.reconfigure(config)


def test_topics_change_their_class_with_no_gap_and_no_loss_of_pre_roll(tmp_path):
    bench = Bench(tmp_path)
    bench.advance(2)
    reload(bench, "topics: {small: [/large], large: [/small]}")
    bench.advance(2)
    reload(bench, "topics: {sample: {/large: 1}}")
    bench.event(4, 1)
    bench.advance(2)
    (clip,) = bench.stop()
    assert ticks(clip, "/small") == ticks(clip, "/large") == span(0.1, 5.1)
    assert independent.clip_json(clip)["complete"]
    continuous = independent.runs(bench.root)[0] / "continuous"
    assert ticks(continuous, "/small") == span(0.1, 2) + span(4.1, 6)
    assert ticks(continuous, "/large") == [*span(2.1, 4), 41, 51]
    assert json.loads((continuous / "sampled.json").read_text()) == {"/large": 1, "/small": None}


def test_a_new_privacy_condition_starts_from_the_message_that_is_known(tmp_path):
    bench, zone = Bench(tmp_path), samples.channel("/zone", "std_msgs/Bool", qos=(samples.LATCHED,))
    bench.publish(zone, samples.cdr(zone.type, data=True))
    for privacy in ("topic: /zone, when: not msg.data", "topic: /zone, when: msg.data", "", "topic: /b, when: msg.b"):
        bench.advance(1)
        reload(bench, f"privacy: {{topics: /large, {privacy}}}" if privacy else "")
    bench.event(4, 0.9)
    bench.advance(1.2)
    (clip,) = bench.stop()
    assert ticks(clip, "/large") == span(0.1, 2) + span(3.1, 4)
    assert [pause["reason"] for pause in independent.clip_json(clip)["pauses"]] == ["condition", "unheard"]


def test_unchanged_triggers_keep_their_state_and_new_ones_hear_the_latched_state(tmp_path):
    def specs(**keys):
        entries = (f"{{type: condition, name: {n}, topic: /flag, when: msg.data, {k}}}" for n, k in keys.items())
        return load_config(write_config(tmp_path, f"triggers: [{', '.join(entries)}]")).triggers

    flag = samples.channel("/flag", "std_msgs/Bool", qos=(samples.LATCHED,))
    triggers = TriggerSet(specs(held="hold: 3", cooled="cooldown: 60", removed="hold: 3", changed="hold: 3"), 100)
    events = triggers.feed(samples.message(flag, 1, data=True)) + triggers.advance(samples.at(2))
    triggers.reconfigure(specs(added="hold: 1", changed="hold: 4", cooled="cooldown: 60", held="hold: 3"))
    events += triggers.advance(samples.at(2)) + triggers.advance(samples.at(20))
    events += triggers.feed(samples.message(flag, 21, data=False)) + triggers.feed(samples.message(flag, 22, data=True))
    events += triggers.advance(samples.at(22.5)) + triggers.finish()
    fired = sorted((event.time, event.trigger) for event in events)
    assert fired == [(samples.at(t), name) for t, name in [(1, "cooled"), (3, "added"), (4, "held"), (6, "changed")]]
    assert triggers.watches("/flag")
    triggers.reconfigure(())
    assert not triggers.watches("/flag")


def test_a_new_keep_or_budget_neither_repeats_nor_loses_an_event(tmp_path):
    def specs(keys):
        entries = (
            "type: condition, topic: /d, for_each: msg.status, key: item.name, when: item.level > 1, hold: 2",
            "type: condition, name: both, inputs: {a: /d, b: /b}, when: b.data, hold: 4",
            "type: silence, topic: /b*, timeout: 5",
        )
        text = "".join(f"\n- {{{entry}, {keys}}}" for entry in entries)
        return load_config(write_config(tmp_path, f"triggers: {text}")).triggers

    faults, flag = samples.channel("/d", "diagnostic_msgs/DiagnosticArray"), samples.channel("/b", "std_msgs/Bool")
    status = [samples.new("diagnostic_msgs/DiagnosticStatus", name=name, level=2) for name in "xy"]
    triggers = TriggerSet(specs("keep: []"), 100)
    events = triggers.feed(samples.message(flag, 0, data=True))
    for second in range(10):
        events += triggers.feed(samples.message(faults, second, status=status[: 1 + (second >= 2)]))
        if second == 3:
            events += triggers.reconfigure(specs("keep: /points, max_per_day: 1, priority: 7"))
    fired = sorted((e.time, e.trigger, e.keep, e.priority) for e in events + triggers.finish())
    later = [(samples.at(t), name, ("/points",), 7) for t, name in [(4, "both"), (4, "condition"), (5, "silence")]]
    assert fired == [(samples.at(2), "condition", (), 0), *later]


def test_video_needs_a_restart_and_an_encoder_that_would_fail_it_is_refused(tmp_path):
    pytest.importorskip("av")
    nodes = Launched(tmp_path)
    with pytest.raises(InputError, match=r"no H\.264 encoder 'absent'"):
        nodes.reload(NEW + "output: {video: {topics: [cam], encoder: absent}}")
    assert nodes.reload(OLD + "output: {video: {topics: [cam]}}")[1:] == ([], ["output.video"])
