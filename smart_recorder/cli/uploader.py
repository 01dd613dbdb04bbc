import argparse
import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from smart_recorder.cli import live
from smart_recorder.runs.uploads import PULSE_FILE, PULSE_PERIOD
from smart_recorder.uploader.uploader import Uploader

configure = live.add_node_options

_NICENESS = 19


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    config = live.node_config(arguments).current
    root = arguments.output.expanduser().resolve()
    threading.Thread(target=_pulse, args=(root, should_stop), daemon=True).start()
    os.nice(_NICENESS)
    if cpus := os.sched_getaffinity(0).intersection(config.cpus.restorer):
        os.sched_setaffinity(0, cpus)
    Uploader(root, config, should_stop=should_stop).run_until_stopped()
    return 0


def _pulse(root: Path, should_stop: Callable[[], bool]) -> None:
    """Tells the restorer that we live, and ends a wait for the network that would outlast a launcher that died."""
    while not should_stop():
        with contextlib.suppress(OSError):
            (root / PULSE_FILE).touch()
        time.sleep(PULSE_PERIOD)
    time.sleep(PULSE_PERIOD)
    os._exit(0)
