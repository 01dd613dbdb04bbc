import argparse
import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from smart_recorder.cli import live
from smart_recorder.recorder.restarts import UPLOADER_STOP_LIMIT
from smart_recorder.runs.health import await_stop
from smart_recorder.runs.uploads import PULSE_FILE, PULSE_PERIOD
from smart_recorder.uploader.uploader import Uploader

configure = live.add_node_options

_NICENESS = 19
_STOP_CHECK = 0.5


def run(arguments: argparse.Namespace) -> int:
    should_stop = live.stop_condition(arguments.launcher)
    config = live.node_config(arguments).current
    root = arguments.output.expanduser().resolve()
    has_ended = threading.Event()
    threading.Thread(target=_pulse, args=(root, should_stop, config.stop_timeout, has_ended), daemon=True).start()
    os.nice(_NICENESS)
    if cpus := os.sched_getaffinity(0).intersection(config.cpus.restorer):
        os.sched_setaffinity(0, cpus)
    uploader = Uploader(root, config, should_stop=should_stop)
    uploader.run_until_stopped()
    has_ended.wait()
    uploader.send_last_heartbeat()
    return 0


def _pulse(root: Path, should_stop: Callable[[], bool], stop_timeout: float, has_ended: threading.Event) -> None:
    """Tells the restorer that we live, and the uploader when the recording has ended. Then it limits any wait."""
    touched = -PULSE_PERIOD
    while not should_stop():
        if time.monotonic() - touched >= PULSE_PERIOD:
            touched = time.monotonic()
            with contextlib.suppress(OSError):
                (root / PULSE_FILE).touch()
        time.sleep(_STOP_CHECK)
    await_stop(root, stop_timeout + UPLOADER_STOP_LIMIT)
    has_ended.set()
    time.sleep(UPLOADER_STOP_LIMIT)
    os._exit(0)
