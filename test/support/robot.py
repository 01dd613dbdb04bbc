"""A test's side of the ROS graph: real publishers, and real recorder processes."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rosbags import rosbag2
from std_msgs.msg import String

from smart_recorder import Error, Reader
from smart_recorder.core.topics import TRIGGER_STATUS_TOPIC
from smart_recorder.msg import Interval, RecorderStatus
from smart_recorder.nodes.subscriptions.receiver import receiver_of

from support import COMMAND, SECOND, independent, samples, wait_for
from support.bench import write_config

RELIABLE = QoSProfile(depth=1000)
BEST_EFFORT = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def text(value):
    return samples.cdr("std_msgs/String", data=str(value))


def texts(bag, topic):
    return [samples.STORE.deserialize_cdr(d, "std_msgs/msg/String").data for d in independent.payloads(bag)[topic]]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Process:
    def __init__(self, command, log, env=None):
        self._log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=log.parent,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def nodes(self):
        """The process ids of the children, by verb."""
        found = {}
        for children in Path(f"/proc/{self.popen.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                with contextlib.suppress(OSError):
                    words = {Path(word).name for word in Path(f"/proc/{pid}/cmdline").read_text().split("\0")}
                    found |= dict.fromkeys(words & {"recorder", "trigger", "restorer", "uploader"}, int(pid))
        return found

    def stop(self, number=signal.SIGINT):
        self.popen.send_signal(number)
        assert self.popen.wait(40) == 0, self.output
        assert "Traceback" not in self.output

    def kill(self):
        """It and all its children, at once."""
        nodes = self.nodes()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        wait_for(lambda: not any(map(is_alive, nodes.values())), "the nodes to die")


class Robot(contextlib.AbstractContextManager):
    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "out"
        self.processes = []
        self._context = rclpy.Context()
        rclpy.init(context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("robot", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.statuses = self.listen(RecorderStatus, "/smart_recorder/status")
        self._intervals = None
        self._done = threading.Event()
        self._threads = []
        self._cleanup = contextlib.ExitStack()
        self.in_background(lambda: self._executor.spin_once(timeout_sec=0.05), period=0)

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            print(process.output)
        self._cleanup.close()
        self._done.set()
        for thread in self._threads:
            thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def other_node(self, name, parameters=()):
        node = rclpy.create_node(name, context=self._context, parameter_overrides=list(parameters))
        self._executor.add_node(node)
        return node

    def in_background(self, action, period):
        """Repeats `action` until the returned function is called."""
        stop = threading.Event()

        def repeat():
            while not stop.wait(period) and not self._done.is_set():
                action()

        thread = threading.Thread(target=repeat)
        self._threads.append(thread)
        thread.start()
        return lambda: (stop.set(), thread.join())

    def start(self, *command, env=None):
        self.processes.append(Process(command, self.folder / f"process_{len(self.processes)}.log", env))
        return self.processes[-1]

    def record(self, config="", *, launcher="record", env=None, wait=True):
        path = write_config(self.folder, config)
        self.statuses.clear()
        if launcher == "record":
            process = self.start(*COMMAND, "record", "--config", path, "-o", self.output, env=env)
        else:
            arguments = f"config:={path}", f"output:={self.output}"
            process = self.start("ros2", "launch", "smart_recorder", "record.launch.py", *arguments, env=env)
        if wait:
            self.wait_for_status(lambda s: s.run and s.state in (s.RECORDING, s.DEGRADED), "the recording to start")
            wait_for(lambda: self.node.count_publishers(TRIGGER_STATUS_TOPIC), "the trigger node")
        return process

    def wait_for_status(self, condition, what):
        return wait_for(lambda: next((status for status in self.statuses[-3:] if condition(status)), None), what)

    def counts(self, topic):
        return next((t for status in self.statuses[-1:] for t in status.topics if t.topic == topic), None)

    def wait_until_written(self, topic, count):
        wait_for(lambda: (counts := self.counts(topic)) and counts.written >= count, f"{count} messages of {topic}")

    def newest_spooled(self, topic, spool=None):
        """The last number of a `count_up` that the spool holds, or -1."""
        with contextlib.suppress(Error, OSError):  # the spool changes while it is read
            for message in list(Reader(spool or self.output / "spool", strict=False).messages(topic))[-1:]:
                return int(samples.STORE.deserialize_cdr(message.data, "std_msgs/msg/String").data.split()[0])
        return -1

    def wait_until_caught_up(self, topic, sent, spool=None):
        """Returns a time at which the recorder kept up with a `count_up`, as its promises about crashes require."""

        def caught_up():
            now, newest = time.time_ns(), self.newest_spooled(topic, spool)
            return newest >= 0 and sent[newest] > now - SECOND // 2 and now

        return wait_for(caught_up, f"the recorder to keep up with {topic}")

    def listen(self, kind, topic, qos=RELIABLE, raw=False):
        arrived = []
        self.node.create_subscription(kind, topic, lambda message: arrived.append(message), qos, raw=raw)
        return arrived

    def receiver(self, topic, kind=String, *, depth, reliability=1, durability=2):
        receiver = receiver_of(self.node, topic, kind, reliability=reliability, durability=durability, depth=depth)
        return self._cleanup.enter_context(contextlib.closing(receiver))

    def publisher(self, topic, kind=String, qos=RELIABLE, subscribers=1):
        publisher = self.node.create_publisher(kind, topic, qos)
        wait_for(lambda: publisher.get_subscription_count() >= subscribers, f"{subscribers} subscribers on {topic}")
        return publisher

    def count_up(self, topic, period=0.02, padding="", subscribers=1):
        """Publishes 0, 1, 2 and so on. Returns the list of the times at which it did, and what stops it."""
        publisher, sent = self.publisher(topic, subscribers=subscribers), []

        def publish():
            sent.append(time.time_ns())
            publisher.publish(text(f"{len(sent) - 1}{padding}"))

        return sent, self.in_background(publish, period)

    def event(self, back, forward, now=None, **values):
        self._intervals = self._intervals or self.publisher("/smart_recorder/intervals", Interval, subscribers=0)
        wait_for(lambda: self._intervals.get_subscription_count() >= 2, "the recorder and the restorer")
        now = now or time.time_ns()
        self._intervals.publish(
            samples.interval(now, now - round(back * SECOND), now + round(forward * SECOND), **values)
        )
        return now

    def wait_for_events(self, count):
        wait_for(lambda: len(independent.events(self.output)) >= count, f"{count} events")
        return independent.events(self.output)

    def wait_for_clips(self, count):
        wait_for(lambda: len(independent.clips(self.output)) >= count, f"{count} clips")
        return independent.clips(self.output)

    @property
    def continuous(self):
        (run,) = independent.runs(self.output)
        return run / "continuous"

    def replay(self, bag, watched=()):
        """Publishes a bag in real time, and waits until all is spooled. Returns what was sent and when, by topic."""
        from smart_recorder.config.schema import is_bulky
        from smart_recorder.nodes.definitions import message_class

        # As on a robot, bulky sensors have a participant of their own, whose shared memory only they can overflow.
        drivers = self._cleanup.enter_context(Robot(self.folder))
        with rosbag2.Reader(bag) as reader:
            publishers = {}
            for c in reader.connections:
                with contextlib.suppress(ImportError):  # the ROS wheels have no tf2_msgs
                    qos = LATCHED if c.ext.offered_qos_profiles else RELIABLE
                    publishers[c.topic] = (drivers if is_bulky(c.msgtype) else self).publisher(
                        c.topic, message_class(c.msgtype), qos, 1 + (c.topic in watched)
                    )
            messages = [(c.topic, t, bytes(data)) for c, t, data in reader.messages() if c.topic in publishers]
        sent, times = {topic: [] for topic in publishers}, {topic: [] for topic in publishers}
        start = time.monotonic()
        for topic, moment, data in messages:
            due = start + (moment - messages[0][1]) / SECOND
            time.sleep(max(0, due - time.monotonic()))
            sent[topic].append(data + bytes(-len(data) % 4))  # or DDS would add this padding on the wire
            times[topic].append(time.time_ns())
            publishers[topic].publish(sent[topic][-1])
        for topic, payloads in sent.items():
            self.wait_until_written(topic, len(payloads))
        return sent, times
