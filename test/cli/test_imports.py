"""What a process imports stays in its memory for as long as the robot runs."""

import subprocess
import sys

import pytest

LAUNCHER = """
from pathlib import Path
from smart_recorder.cli import live, main, record
from smart_recorder.recorder.startup import Launch, Overrides
Launch("autoware", Path("out"), Overrides()).close()
"""


def imported_by(code, folder):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).split())


def test_the_launcher_imports_no_large_library(tmp_path):
    assert not imported_by(LAUNCHER, tmp_path) & {"numpy", "rosbags", "rclpy", "zstandard"}


def test_the_nodes_import_nothing_that_only_other_verbs_need(tmp_path):
    pytest.importorskip("rclpy")
    modules = imported_by("from smart_recorder.nodes import recorder, restorer, trigger", tmp_path)
    assert not modules & {"PIL", "rich", "jinja2", "rosbags", "smart_recorder.hyperframe.codecs.best"}
