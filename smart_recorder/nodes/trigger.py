"""Hosts any subset of the triggers, and publishes their events."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.node import Node

from smart_recorder import msg
from smart_recorder.config.default_topics import why_none_can_fire, with_found_topics
from smart_recorder.config.schema import Config
from smart_recorder.core.batch import Batch
from smart_recorder.core.computers import recorder_tag
from smart_recorder.core.model import Event
from smart_recorder.core.topics import CLOCK_TOPIC, EVENT_DETAILS_TOPIC, INTERVALS_TOPIC, TRIGGER_STATUS_TOPIC
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import own_name, ros_node, wants_sim_time
from smart_recorder.nodes.services.reload import ReloadService
from smart_recorder.nodes.subscriptions.discovery import Subscriptions
from smart_recorder.nodes.subscriptions.graph import published_types
from smart_recorder.nodes.subscriptions.polling import LONGEST_WAIT, Tasks, poll, spinning
from smart_recorder.nodes.twins import TwinListener
from smart_recorder.recorder.campaign_triggers import CampaignTriggers
from smart_recorder.recorder.node_config import NodeConfig
from smart_recorder.recorder.pause_file import PauseFile
from smart_recorder.recorder.stalls import CLOCK_CATCH_UP, StallDetector
from smart_recorder.recorder.trigger_privacy import TriggerPrivacy
from smart_recorder.recorder.trigger_set import TriggerSet
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.timeline import SimTimeline, WallTimeline, read_clocks
from smart_recorder.triggers.budget import UNLIMITED, budgets_of

log = logging.getLogger(__name__)

_TIMEOUT = 5.0  # for a watched topic to appear
_MAX_HELD = 1000
_IDLE_PERIOD = 1.0


class _TriggerHost:
    def __init__(self, node: Node, config: Config, output: OutputFolder, tag: str, *, use_sim_time: bool) -> None:
        self._node = node
        self._tag = tag
        self._stated = self._config = config  # the second has the topics that were found by their types
        self._types: dict[str, str] = {}  # of every topic that has been published, as a recording would hold them
        self._campaigns = CampaignTriggers(output.root)
        self._campaigns.update(config)
        self._engine = self._new_engine()
        self._privacy = TriggerPrivacy(PauseFile(output), config.privacy)
        self._timeline = SimTimeline() if use_sim_time else WallTimeline()
        self._epoch, self._stalls, self._stalled_until = 0, StallDetector(), -1
        clock = CLOCK_TOPIC if use_sim_time else None
        # What was missed before a topic's first message is no gap, and must not empty a trigger's window.
        self.subscriptions = Subscriptions(
            node, lambda topic: topic == clock or self._takes(topic), counts_missed_starts=False
        )
        self._intervals = node.create_publisher(msg.Interval, own_name(node, INTERVALS_TOPIC), conversions.latched(100))
        self._details = node.create_publisher(
            msg.EventDetails, own_name(node, EVENT_DETAILS_TOPIC), conversions.latched(100)
        )
        self._status = node.create_publisher(DiagnosticStatus, own_name(node, TRIGGER_STATUS_TOPIC), 10)
        self._others = TwinListener(node, tag, use_sim_time=use_sim_time)
        self._twins = self._others.twins
        self._twins.configure(self._with_campaigns(config), time.monotonic())
        self._budgets = budgets_of(self._with_campaigns(config).triggers)
        self._held: deque[Event] = deque(maxlen=_MAX_HELD)
        self._started = time.monotonic()
        self._logged: set[str] = set()
        self._tasks = Tasks()

    def reconfigure(self, config: Config) -> threading.Event:
        """Any thread may call this. The loop does it after its next drain."""

        def apply() -> None:
            self._privacy.reconfigure(config.privacy, self._engine.latched, time.time_ns())
            self._campaigns.update(config)
            self._take_triggers(config)

        return self._tasks.submit(apply)

    def _take_triggers(self, config: Config) -> None:
        found = with_found_topics(config, self._types)
        self._held += self._engine.reconfigure(self._with_campaigns(found).triggers)
        if self._intervals.get_subscription_count():
            self._publish_held()  # under the old budgets
        self._stated, self._config = config, found
        self._budgets = budgets_of(self._with_campaigns(found).triggers)
        self._started = time.monotonic()
        self._twins.configure(self._with_campaigns(config), self._started)
        self.subscriptions.reconsider()

    def _with_campaigns(self, config: Config) -> Config:
        return replace(config, triggers=(*config.triggers, *self._campaigns.specs))

    def period(self) -> float:
        is_holding = self._held or self._twins.is_holding
        has_work = is_holding or self._engine.watches_time or not self.subscriptions.is_empty
        return LONGEST_WAIT if has_work else _IDLE_PERIOD

    def wait(self, seconds: float) -> bool:
        self._stalls.note_awake(time.monotonic_ns())
        return self._tasks.are_waiting or self.subscriptions.wait(seconds)

    def drain(self, *, is_last: bool = False) -> None:
        reading = read_clocks()
        messages, lost, *_ = self.subscriptions.drain()
        self._privacy.judge(Batch.of(messages), reading.steady, self.subscriptions.has_publisher)
        if self._stalls.check(reading, messages):
            self._stalled_until = reading.steady + (CLOCK_CATCH_UP if self._timeline.clock == "sim" else 0)
        gaps = self._engine.topics if reading.steady <= self._stalled_until else {gap.topic for gap in lost}
        for stretch in self._timeline.stamp(messages, reading):
            if stretch.epoch != self._epoch and self._timeline.clock == "sim":
                self._held += self._engine.finish()
                self._engine, self._epoch = self._new_engine(), stretch.epoch
            for message in stretch.messages:
                self._note_gaps(gaps)
                self._held += self._engine.feed(message, stretch.offset, self._privacy.is_paused(message))
            self._note_gaps(gaps)
            self._held += self._engine.advance(stretch.end, stretch.offset)
        if not self._timeline.waiting:
            self._privacy.forget()
        self._tasks.run()
        if is_last:
            self._held += self._engine.finish()
        if (self._held or self._twins.is_holding) and self._intervals.get_subscription_count():
            self._publish_held(is_last=is_last)

    def publish_status(self, *, stopped: bool = False) -> None:
        if not stopped and self._campaigns.update(self._stated):
            self._take_triggers(self._stated)
        self._find_topics()
        self._others.listen()
        faults = {name: f"trigger {name}: {fault}" for name, fault in self._engine.faults.items()}
        notes = self._absences() if time.monotonic() - self._started > _TIMEOUT else []
        for key, text in (*faults.items(), *((note, note) for note in notes)):
            if key not in self._logged:
                self._logged.add(key)
                log.warning(text)
        values = [
            KeyValue(key="fault", value=text) for text in (*faults.values(), *self.subscriptions.warnings.values())
        ]
        values += [KeyValue(key="note", value=text) for text in notes]
        level = DiagnosticStatus.STALE if stopped else DiagnosticStatus.WARN if values else DiagnosticStatus.OK
        values.append(self._others.introduction)
        name = self._node.get_name()
        self._status.publish(DiagnosticStatus(name=name, hardware_id=self._tag, level=level, values=values))

    def _find_topics(self) -> None:
        if not (new := published_types(self._node, self._types)):
            return
        self._types |= new
        before, self._config = self._config, with_found_topics(self._stated, self._types)
        if self._config.triggers != before.triggers:
            self._held += self._engine.reconfigure(self._with_campaigns(self._config).triggers)
            self.subscriptions.reconsider()
            for _, trigger in (spec for spec in self._config.triggers if spec not in before.triggers):
                log.info("trigger %s now watches %s", trigger.name, trigger.topic)

    def _absences(self) -> list[str]:
        """Gives the notes on what is not watched. With `--only`, another node's triggers may be able to fire."""
        config = self._config
        hosts_all = len(config.triggers) == len(config.stated_triggers or config.triggers)
        notes = [why_none_can_fire(config, self._types) if hosts_all else "", *config.warnings]
        if not (config.has_default_triggers and hosts_all):
            unseen = self._engine.unseen(self.subscriptions.published_topics)
            notes += [f"trigger {trigger.name} watches {topic}, which nobody publishes" for trigger, topic in unseen]
        return list(filter(None, notes))

    def _takes(self, topic: str) -> bool:
        return self._engine.watches(topic) or self._privacy.watches(topic)

    def _publish_held(self, *, is_last: bool = False) -> None:
        self._twins.hold(self._held, time.monotonic())
        self._held.clear()
        for event in self._others.take_due(is_last=is_last):
            self._details.publish(conversions.event_details(event, self._budgets.get(event.trigger, UNLIMITED)))
            self._intervals.publish(conversions.interval(event))

    def _note_gaps(self, topics: Iterable[str]) -> None:
        """Needed before each step in time, since a gap may lie between any two of the messages that were taken."""
        for topic in topics:
            self._engine.note_gap(topic)

    def _new_engine(self) -> TriggerSet:
        return TriggerSet(self._with_campaigns(self._config).triggers, self._config.max_backward_time)


def run(
    settings: NodeConfig, output: OutputFolder, name: str, ros_arguments: Sequence[str], should_stop: Callable[[], bool]
) -> int:
    config = settings.current
    with ros_node(name, ros_arguments) as (node, executor):
        tag = recorder_tag(config.computer_name, output.root)
        use_sim_time = config.use_sim_time or wants_sim_time(node)
        host = _TriggerHost(node, config, output, tag, use_sim_time=use_sim_time)
        ReloadService(node, settings, host.reconfigure, name, tag)
        with spinning(executor):
            poll(wait=host.wait, drain=host.drain, report=host.publish_status, until=should_stop, period=host.period)
        host.drain(is_last=True)
        host.publish_status(stopped=True)
        time.sleep(0.2)  # lets DDS deliver the last events
    return 0
