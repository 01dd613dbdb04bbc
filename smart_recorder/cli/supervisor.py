"""Runs the nodes as `ros2 launch` would, where there is no `ros2`."""

import contextlib
import logging
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

from smart_recorder.core.processes import start_module
from smart_recorder.core.waiting import Signals
from smart_recorder.recorder.restarts import BAD_INPUT, UPLOADER, UPLOADER_STOP_LIMIT, RestartPolicy
from smart_recorder.recorder.startup import Launch

log = logging.getLogger(__name__)


def start_verb(verb: str, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
    return start_module("smart_recorder.cli.main", [verb, *arguments])


def supervise(launch: Launch, ros_arguments: Sequence[str], should_stop: Callable[[], bool]) -> int:
    arguments = [*launch.node_arguments, *ros_arguments]
    running: dict[str, subprocess.Popen[bytes]] = {}
    starts = dict.fromkeys(launch.verbs, 0.0)
    policies = {verb: RestartPolicy(verb, time.monotonic()) for verb in launch.verbs}
    status, signals = 0, Signals()
    signal.signal(signal.SIGCHLD, lambda *_: None)  # only a signal with a handler ends the wait
    try:
        while not status and not should_stop():
            for verb in [verb for verb, due in starts.items() if time.monotonic() >= due]:
                running[verb] = start_verb(verb, arguments)
                del starts[verb]
            if not should_stop():
                signals.wait(min(starts.values()) - time.monotonic() if starts else None)
            for verb in [verb for verb, process in running.items() if process.poll() is not None and not should_stop()]:
                code = running.pop(verb).returncode
                delay = policies[verb].delay_after_exit(code, time.monotonic())
                if delay is not None:
                    log.warning("the %s ended with status %d; restarting it in %g s", verb, code, delay)
                    starts[verb] = time.monotonic() + delay
                elif policies[verb].is_essential:
                    status = BAD_INPUT
    finally:
        failed = _stop(running, launch.stop_limit)
        launch.close()
    return status or int(failed)


def _stop(running: dict[str, subprocess.Popen[bytes]], limit: float) -> bool:
    deadline = time.monotonic() + limit
    for process in running.values():
        process.terminate()
    uploader = running.pop(UPLOADER, None)
    for verb, process in running.items():
        try:
            process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            log.error("killing the %s, which did not stop in %g s", verb, limit)
            process.kill()
            process.wait()
    if uploader:
        with contextlib.suppress(subprocess.TimeoutExpired):
            uploader.wait(UPLOADER_STOP_LIMIT)
        uploader.kill()
        uploader.wait()
    # A node that was still starting dies of the signal itself.
    return any(process.returncode not in (0, 130, -signal.SIGINT, -signal.SIGTERM) for process in running.values())
