"""The link and a neighbour's recorder take nothing that is paused."""

from collections import Counter

import pytest

from smart_recorder.clips.pauses import REQUEST, Pause
from smart_recorder.config.loader import parse_config
from smart_recorder.config.names import resolve_names
from smart_recorder.core.model import Message
from smart_recorder.core.units import FOREVER
from smart_recorder.recorder.arrivals import Intake
from smart_recorder.recorder.link_privacy import LinkPrivacy
from smart_recorder.recorder.neighbours import Neighbours
from smart_recorder.recorder.pause_file import PauseFile, PauseState, robot_key
from smart_recorder.recorder.pause_rules import PeerRequests, rules_text
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.timeline import Reading

from support import SECOND, samples

RULES = "/smart_recorder/pause_rules"
ZONE = samples.channel("/zone", "std_msgs/Bool")
MAP = samples.channel("/map", qos=(samples.LATCHED,))
PRIVACY = "privacy: {topic: /zone, when: msg.data}"


def config(text):
    return resolve_names(parse_config(text.encode(), "it"))


def request(*topics):
    return PauseState((Pause(samples.START, FOREVER, topics, REQUEST),))


def rules(state, privacy=None, namespace="", recorder="pc"):
    channel = samples.channel(namespace + RULES, "std_msgs/String", qos=(samples.LATCHED,))
    return channel, samples.cdr(channel.type, data=rules_text(state, privacy, recorder, recorder))


def zone(is_private):
    return ZONE, samples.cdr(ZONE.type, data=is_private)


class Link:
    def __init__(self, text="{}", published=()):
        self.privacy, self.second, self.published = LinkPrivacy(config(text)), 0, Counter(["/zone", *published])
        assert self.step() == set()

    def step(self, *first):
        """Gives the topics that pass, of `first` and then one message of each camera."""
        self.second += 1
        now = samples.at(self.second)
        rows = [*first, *((samples.channel(topic), b"x") for topic in ("/cam", "/a/cam"))]
        messages = [Message(channel, now - 100 + n, data, now - 100 + n) for n, (channel, data) in enumerate(rows)]
        passed = self.privacy.filter(Intake(messages), Reading(now, self.second * SECOND), self.published)
        return {message.channel.topic for message in passed if not self.privacy.watches(message.channel.topic)}


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


def test_the_link_follows_a_pause_and_its_end():
    link = Link()
    assert link.step() == {"/cam", "/a/cam"}
    assert link.step(rules(request("/cam"))) == {"/a/cam"}
    link.step(rules(PauseState(())))
    assert link.step() == {"/cam", "/a/cam"}


def test_the_link_waits_for_a_recorder_that_it_sees_and_loses_no_latched_message():
    link = Link(published=[RULES])
    assert link.step((MAP, b"map")) == set()
    assert link.step(rules(request("/cam"))) == {"/map", "/a/cam"}


@pytest.mark.parametrize("is_own", [True, False])
def test_the_link_judges_the_zone_by_its_own_config_or_the_recorders(is_own):
    link = Link(PRIVACY if is_own else "{}")
    assert link.step(rules(PauseState(()), None if is_own else config(PRIVACY).privacy), (MAP, b"map")) == set()
    assert link.step(zone(False)) == {"/cam", "/a/cam", "/map"}
    assert link.step(zone(True)) == set()


def test_the_link_obeys_the_pauses_of_every_computer():
    link = Link()
    link.step(rules(request("/cam")), rules(PauseState(()), recorder="jetson"))
    assert link.step() == {"/a/cam"}


def test_the_link_obeys_a_privacy_key_that_only_one_computer_has():
    link = Link()
    link.step(rules(PauseState(()), config(PRIVACY).privacy), rules(PauseState(()), recorder="jetson"), zone(True))
    assert link.step() == set()


def test_the_link_waits_for_every_computer():
    link = Link(published=[RULES, RULES])
    assert link.step(rules(PauseState(()))) == set()
    assert link.step(rules(request("/cam"), recorder="jetson")) == {"/a/cam"}


def test_a_computer_takes_anothers_pause_once():
    requests, peer = PeerRequests(), request("/cam")
    assert requests.take_new(peer, PauseState(())) == list(peer.requested)
    assert requests.take_new(peer, PauseState(())) == []


@pytest.mark.parametrize(("resumed_at", "taken"), [(5, [("/gps",)]), (-5, [("/cam", "/gps")])])
def test_a_computer_that_missed_a_resume_does_not_undo_it(resumed_at, taken):
    own = PauseState((), past=(Pause(samples.at(-9), samples.at(resumed_at), ("/cam",), REQUEST),))
    assert [pause.topics for pause in PeerRequests().take_new(request("/cam", "/gps"), own)] == taken


def test_another_robots_pause_covers_its_namespace_alone():
    assert Link().step(rules(request("*"), namespace="/a")) == {"/cam"}


@pytest.mark.parametrize(("namespace", "passed"), [("", {"/a/cam"}), ("/b", {"/cam", "/a/cam"})])
def test_a_saved_pause_holds_while_its_recorder_is_down(tmp_path, namespace, passed):
    saved = PauseFile(OutputFolder(tmp_path, config("{}")))
    saved.robot, saved.state = robot_key(namespace), request("/cam")
    assert not saved.save()
    assert Link().step() == passed


def test_rules_that_cannot_be_read_pause_everything():
    channel, _ = rules(PauseState(()))
    assert Link().step((channel, samples.cdr(channel.type, data="{"))) == set()


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("namespace: /b", "/b/cam /tf /dock/state /a2/cam"),
        ("namespace: /b\ntopics: {include: ['*'], large: ['*/cam']}", "/b/cam /tf /dock/state /a2/cam"),
        ("namespace: /b\ntopics: {large: [/a/cam]}", "/a/cam /b/cam /tf /dock/state /a2/cam"),
        ("namespace: /b\ntopics: {include: ['/a/*']}", "/a/cam /b/cam /tf /dock/state /a2/cam"),
        ("{}", "/a/cam /b/cam /tf /dock/state /a2/cam"),
    ],
)
def test_a_neighbours_topic_is_taken_only_by_name(text, taken):
    neighbours, settings = Neighbours(0), config(text)
    for namespace in ("", "/a", "/b"):
        neighbours.see(namespace + RULES, settings)
    assert neighbours.take_change(SECOND)
    topics = "/a/cam", "/b/cam", "/tf", "/dock/state", "/a2/cam"
    assert [topic for topic in topics if neighbours.allows(topic, settings)] == taken.split()
