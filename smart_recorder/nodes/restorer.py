"""The restorer: a worker thread does the disk work, and the node answers on time whatever the disk does."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence

from smart_recorder import msg
from smart_recorder.clips.events import event_from_interval
from smart_recorder.config.schema import Config
from smart_recorder.core.topics import CLIPS_TOPIC, INTERVALS_TOPIC
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import ros_node
from smart_recorder.nodes.mark import MarkService
from smart_recorder.nodes.status import StatusPublisher
from smart_recorder.restorer.clip_queue import FinishedClip
from smart_recorder.restorer.health import State
from smart_recorder.restorer.restorer import Restorer
from smart_recorder.spool.folders import OutputFolder

log = logging.getLogger(__name__)

_STEP_PERIOD = 0.2
_RECORDER_TIMEOUT = 4.5
_NICENESS = 10


class _Worker(threading.Thread):
    def __init__(self, restorer: Restorer, config: Config, output: OutputFolder) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self.left: list[str] | None = None
        self._restorer, self._config, self._output = restorer, config, output

    def run(self) -> None:
        os.nice(_NICENESS)  # on Linux this lowers only the calling thread
        if self._config.cpus.restorer:
            os.sched_setaffinity(0, self._config.cpus.restorer)
        while not self.stopping.is_set():
            if not self._restorer.step():
                self.stopping.wait(_STEP_PERIOD)
        stopped = time.monotonic()
        while (is_recording := self._output.has_recorder()) and time.monotonic() - stopped < _RECORDER_TIMEOUT:
            if not self._restorer.step():
                time.sleep(0.05)
        while self._restorer.step(final=not is_recording) and time.monotonic() - stopped < self._config.stop_timeout:
            pass
        self.left = self._restorer.close()


def run(config: Config, output: OutputFolder, ros_arguments: Sequence[str], should_stop: Callable[[], bool]) -> int:
    with ros_node("restorer", ros_arguments) as (node, executor):
        clips = node.create_publisher(msg.Clip, CLIPS_TOPIC, conversions.latched(100))

        def announce(clip: FinishedClip) -> None:
            events = list(map(conversions.interval, clip.events))
            stamp = conversions.header(restorer.snapshot.now())
            clips.publish(
                msg.Clip(header=stamp, path=str(clip.path), events=events, size=clip.size, complete=clip.complete)
            )

        restorer = Restorer(config, output, announce)
        worker = _Worker(restorer, config, output)
        status = StatusPublisher(node, lambda: restorer.snapshot)
        marks = MarkService(node, config, restorer)
        node.create_subscription(msg.Interval, INTERVALS_TOPIC, lambda m: restorer.submit(event_from_interval(m)), 1000)
        worker.start()
        while worker.is_alive():
            if should_stop() and not worker.stopping.is_set():
                worker.stopping.set()
                status.override(State.TERMINATING, "finishing the clips")
            executor.spin_once(timeout_sec=0.1)
            marks.settle()
            status.publish_if_due()
        if worker.left is None:
            return 1
        for line in worker.left:
            log.warning("left unfinished: %s", line)
        if worker.left:
            log.warning("the next start tries again, and so does: smart_recorder finish %s", output.root)
        status.override(State.STOPPED, "; ".join(f"left unfinished: {line}" for line in worker.left))
        time.sleep(0.1)  # lets DDS deliver the last status
    return 0
