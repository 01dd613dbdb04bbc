import json

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("obstore")

from std_msgs.msg import Bool

from support import independent, run, wait_for
from support.robot import texts

CAMPAIGN = "triggers: [{type: condition, name: door, topic: /door, when: msg.data, forward_time: 0, max_per_day: 1}]"


def test_a_running_robot_takes_a_campaign_and_gives_a_past_moment(robot, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    store, campaign = tmp_path / "store", tmp_path / "campaign.yaml"
    keys = {"triggers": [], "topics": {"large": ["/count"]}, "static_info": {"vehicle": {"name": "rover"}}}
    process = robot.record(json.dumps({**keys, "upload": {"to": str(store), "full_priority": 50}}))
    sent, stop_sending = robot.count_up("/count")
    wait_for(lambda: sent and list(store.glob("v1/robots/*.json")), "the heartbeat")

    campaign.write_text(CAMPAIGN)
    assert run("campaign", "start", store, "doors", "--config", campaign).returncode == 0
    moment = "--vehicle", "rover", "--at", "0s", "--before", 20, "--after", 1
    result = run("get", store, *moment, "--request", "--wait", 60, "-o", tmp_path / "bag")
    assert result.returncode == 0, result.stderr
    assert texts(tmp_path / "bag", "/count")[0] == "0"
    stop_sending()

    door = robot.publisher("/door", Bool, subscribers=2)
    door.publish(Bool(data=True))
    robot.wait_for_events(2)
    assert run("campaign", "stop", store, "doors").returncode == 0
    wait_for(lambda: door.get_subscription_count() == 1, "the campaign's end")
    process.stop()
    events = [(event["trigger"], event["campaign"]) for event in independent.events(robot.output)]
    assert events == [("request", None), ("door", "doors")]
