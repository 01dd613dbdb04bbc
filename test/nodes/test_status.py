import json
import os
import re
import signal
import socket

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray

from smart_recorder.restorer.status.figures import FIGURES

from support import run_process, wait_for


def status(*flags):
    result = run_process("status", *flags)
    return result.returncode, result.stdout


def test_status_fails_when_no_recorder_answers(robot):
    code, text = status("--json", "--timeout=0.3")
    facts = json.loads(text)
    assert (code, facts["ok"], facts["state"], facts["deletions"]) == (1, False, "unknown", None)


def test_the_page_tells_a_pause_and_a_stop_as_the_status_does(robot, monkeypatch):
    pytest.importorskip("flask")
    pytest.importorskip("obstore")
    from support.site import Site

    monkeypatch.setenv("XDG_CACHE_HOME", str(robot.folder / "cache"))
    store = robot.folder / "store"
    process = robot.record(f"{{triggers: [], privacy: {{topic: /typo, when: msg.data}}, upload: {{to: {store}}}}}")
    pause = robot.wait_for_status(lambda status: "paused" in status.message, "the pause").message
    wait_for(lambda: any(pause in path.read_text() for path in store.glob("v1/robots/*.json")), "the heartbeat")
    site = Site(str(store), robot.folder / "clips")
    assert f"Recording {pause}" in site.text("/")
    assert "1 with a problem" in site.text("/")
    process.stop()
    site.refresher.refresh()
    assert "just now Stopped" in site.text("/")
    assert "0 with a problem" in site.text("/")


def test_status_and_diagnostics_give_the_state_and_the_figures(robot):
    diagnostics = robot.listen(DiagnosticArray, "/diagnostics")
    process = robot.record("{triggers: [], on_clip: ['false']}")
    run_process("mark", "--backward-time=1", "--forward-time=0", check=True)

    def values():
        return {item.key: item.value for item in diagnostics[-1].status[0].values}

    wait_for(lambda: diagnostics and values()["failed_hooks"] == "1", "the hook to fail")
    assert (diagnostics[-1].status[0].name, values()["state"]) == ("smart_recorder", "recording")
    assert all(float(values()[figure.key]) >= 0 for figure in FIGURES if not re.search("upload|only_cop", figure.key))
    code, text = status("--json")
    facts = json.loads(text)
    assert (code, facts["state"], facts["hardware_id"]) == (0, "recording", socket.gethostname())
    assert (facts["finished_clips"], facts["failed_hooks"], facts["deletions"]) == (1, 1, 0)
    assert facts["free_disk_bytes"] > 0
    assert "/smart_recorder/intervals" in [topic["topic"] for topic in facts["topics"]]

    os.kill(process.nodes()["recorder"], signal.SIGSTOP)
    wait_for(lambda: values()["state"] == "failed", "the recorder to be missed")
    code, text = status()
    assert code == 1
    assert text.startswith("failed: no word from the recorder")
    assert "Free disk" in text
