"""Codes and writes windows on two threads, behind one bound on memory. Whoever submits a window never waits."""

import logging
import os
import queue
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from smart_recorder.clips.latched import is_carried
from smart_recorder.config.schema import Spool
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import describe
from smart_recorder.core.model import Message
from smart_recorder.hyperframe.clocks import SensorClocks
from smart_recorder.hyperframe.layout import MAX_RAW
from smart_recorder.hyperframe.packing import Window
from smart_recorder.hyperframe.subframe import SubFrame
from smart_recorder.recorder.counters import Counters
from smart_recorder.recorder.overload import LARGE_SHARE, LatchedDrops, Priorities, Shares
from smart_recorder.recorder.spool_coder import SpoolCoder
from smart_recorder.spool.writer import SpoolWriter

log = logging.getLogger(__name__)

_OVERHEAD = 256  # the most that Python spends on a message, beside its bytes
_CODING_NICENESS = 5  # of that thread alone. DDS's threads must get a core at once, or shared memory overflows
_SYNC_PERIOD = 0.2
_RETRY_PERIOD = 0.25
_STALL = 2.0
_CLOCKS_PERIOD = 10.0


@dataclass
class _Job:
    run: str
    window: Window
    cost: int
    submitted: float
    shares: Shares
    stale: set[str] = field(default_factory=set)  # latched topics whose newest message was dropped
    subframes: list[SubFrame] = field(default_factory=list)

    @property
    def span(self) -> tuple[int, int]:
        return self.window.start + self.window.offset, self.window.end + self.window.offset


class Packer:
    def __init__(self, spool: SpoolWriter, settings: Spool, counters: Counters, cpus: tuple[int, ...] = ()) -> None:
        self.queued_bytes = 0
        self._spool, self._settings, self._counters = spool, settings, counters
        self._lock = threading.Lock()
        self._to_code: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._to_write: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._failure = ""
        self._writing_since: float | None = None
        self._stopping = False
        self._priorities, self._latched_drops = Priorities(), LatchedDrops()
        self._coder = SpoolCoder(settings.codec, self._is_disk_keeping_up)
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in (self._code_all, self._write_all)]
        for thread in self._threads:
            thread.start()
            if cpus and thread.native_id:
                os.sched_setaffinity(thread.native_id, cpus)

    @property
    def error(self) -> str:
        """Why the spool is not being written; empty if it is."""
        return self._failure or ("the spool's disk has stalled" if self._seconds_in_write() > _STALL else "")

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def submit(self, run: str, window: Window) -> None:
        window.messages = batch = Batch.of(window.messages)
        job = _Job(
            run, window, batch.size + _OVERHEAD * (len(batch) + 1), time.monotonic(), self._priorities.of(window)
        )
        if self.queued_bytes + job.cost > LARGE_SHARE * self._settings.max_queue or job.cost > MAX_RAW:
            self._shed(job)
        if window.messages or job.stale or self.queued_bytes < self._settings.max_queue:
            self._charge(job.cost)
            self._to_code.put(job)

    def begin_stop(self) -> None:
        """The next window is the last."""
        self._stopping = True

    def close(self, timeout: float) -> bool:
        """Whether everything was written, with the end mark, in time."""
        self.begin_stop()
        self._to_code.put(None)
        self._threads[-1].join(timeout)
        return not self._threads[-1].is_alive() and not self._failure

    def _seconds_in_write(self) -> float:
        since = self._writing_since
        return 0.0 if since is None else time.monotonic() - since

    def _is_disk_keeping_up(self) -> bool:
        return self._to_write.empty() and self._seconds_in_write() < _SYNC_PERIOD

    def _charge(self, cost: int) -> None:
        with self._lock:
            self.queued_bytes += cost

    def _shed(self, job: _Job) -> None:
        kept: list[Message] = []
        dropped: Counter[str] = Counter()
        job.cost = _OVERHEAD
        for message in sorted(job.window.messages, key=lambda message: -job.shares(message.channel)):
            cost = len(message.data) + _OVERHEAD
            room = job.shares(message.channel) * self._settings.max_queue - self.queued_bytes - job.cost
            if cost <= min(room, MAX_RAW):
                kept.append(message)
                job.cost += cost
                job.stale.discard(message.channel.topic)
            else:
                dropped[message.channel.topic] += 1
                if is_carried(message.channel):
                    job.stale.add(message.channel.topic)
        job.window.messages = sorted(kept, key=lambda message: message.order)
        for topic, count in dropped.items():
            self._counters.missed(topic, job.span, dropped=count)

    def _code_all(self) -> None:
        os.nice(_CODING_NICENESS)
        clocks, clocks_due = SensorClocks(), time.monotonic() + _CLOCKS_PERIOD
        while job := self._to_code.get():
            job.subframes = self._coder.encode(Batch.of(job.window.messages), job.submitted)
            clocks.add_batch(Batch.of(job.window.messages))
            if time.monotonic() >= clocks_due or (self._stopping and self._to_code.qsize() <= 1):
                job.window.records += clocks.records(final=self._stopping)
                clocks_due = time.monotonic() + _CLOCKS_PERIOD
            job.window.messages = []
            cost = sum(subframe.size + _OVERHEAD for subframe in job.subframes) + _OVERHEAD
            self._charge(cost - job.cost)
            job.cost = cost
            self._to_write.put(job)
        self._coder.close()
        self._to_write.put(None)

    def _write_all(self) -> None:
        synced = time.monotonic()
        while job := self._to_write.get():
            self._writing_since = time.monotonic()
            self._write(job)
            self._charge(-job.cost)
            if self._to_write.empty() or time.monotonic() - synced > _SYNC_PERIOD:
                try:
                    self._spool.sync()
                    self._recovered()
                except OSError as error:
                    self._failed(error)
                synced = time.monotonic()
            self._writing_since = None
        try:
            self._spool.end_run()
            self._recovered()
        except OSError as error:
            self._failed(error)

    def _write(self, job: _Job) -> None:
        """Gives up a window's large messages at the first failure, and its small ones only when stopping."""
        while True:
            for topic, note in self._latched_drops.notes(job.stale).items():
                self._counters.uncounted(job.span, note, topic)
            job.window.records += self._counters.take_losses()
            try:
                self._spool.write(job.run, job.window, job.subframes)
            except OSError as error:
                self._failed(error)
            else:
                self._counters.written(job.subframes)
                self._latched_drops.update(job.subframes, job.stale)
                return
            bulky = [subframe for subframe in job.subframes if job.shares(subframe.channel) == LARGE_SHARE]
            for subframe in bulky or (job.subframes if self._stopping else ()):
                self._counters.missed(subframe.channel.topic, job.span, dropped=subframe.header.messages)
                if is_carried(subframe.channel):
                    job.stale.add(subframe.channel.topic)
            if bulky:
                job.subframes = [subframe for subframe in job.subframes if job.shares(subframe.channel) > LARGE_SHARE]
            elif self._stopping:
                return
            else:
                time.sleep(_RETRY_PERIOD)

    def _failed(self, error: OSError) -> None:
        failure = f"cannot write the spool: {describe(error)}"
        if failure != self._failure:
            log.error(failure)
        self._failure = failure

    def _recovered(self) -> None:
        if self._failure:
            log.info("the spool can be written again")
        self._failure = ""
