import signal
import subprocess
import sys

import pytest

SIGNALLED_WHILE_PYTHON_EXITS = """
import signal, sys
from smart_recorder.cli.live import stop_condition

class Late:
    def __del__(self, send=signal.raise_signal, number=int(sys.argv[1])):
        send(number)

stop_condition()
late = Late()
sys.exit(7)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_comes_while_a_node_exits_does_not_change_its_status(number):
    assert subprocess.run([sys.executable, "-c", SIGNALLED_WHILE_PYTHON_EXITS, str(number.value)]).returncode == 7
