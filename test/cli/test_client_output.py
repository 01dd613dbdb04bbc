import subprocess
import sys

import pytest


def test_what_a_middleware_logs_to_stdout_stays_out_of_the_results():
    pytest.importorskip("rclpy")
    script = (
        "import os, rclpy; from smart_recorder.cli import live; live.node_module('clients.status'); "
        "os.write(1, b'a warning'); print('the result')"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd="/")
    assert (result.stdout, result.stderr) == ("the result\n", "a warning")
