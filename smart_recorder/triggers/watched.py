"""One topic on its way to the triggers that watch it."""

from typing import Any

from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import is_own_logger
from smart_recorder.core.units import FOREVER, SECOND
from smart_recorder.messages.definitions import MessageType, why_undecodable
from smart_recorder.triggers.bunches import JITTER, Retimer
from smart_recorder.triggers.isolated import IsolatedLane
from smart_recorder.triggers.lane import Lane

_LOG_TYPE = "rcl_interfaces/msg/Log"
_DISCOVERY_TIME = 3 * SECOND  # how long after the start a latched message from before it may arrive


class WatchedTopic:
    def __init__(self, topic: str, lanes: list[Lane], faults: dict[str, str]) -> None:
        self._topic, self._all_lanes, self._faults = topic, lanes, faults
        self.lanes: list[Lane] = []  # those that fit its type
        self.message_type: MessageType | None = None
        self.retimer = Retimer(-FOREVER)
        self.paused: set[int] = set()  # the ids of the paused messages that are on their way to `deliver`
        self._channel: Channel | None = None
        self._is_log = False
        self._start = self._count = 0

    @property
    def is_decoded(self) -> bool:
        return self._is_log or any(lane.trigger.needs_content for lane in self._all_lanes)

    def begin(self, steady: int, time: int) -> None:
        """Notes when the triggers started, on both clocks."""
        self.retimer, self._start = Retimer(steady), time

    def remove(self, lane: Lane) -> None:
        self.lanes, self._all_lanes = ([x for x in lanes if x is not lane] for lanes in (self.lanes, self._all_lanes))
        if not self.lanes:
            self.message_type = None

    def bind(self, channel: Channel) -> None:
        before, self._channel = self._channel, channel
        if before is not None and _layout(before) == _layout(channel):
            return

        def get_type() -> MessageType:
            self.message_type = self.message_type or MessageType(channel)
            return self.message_type

        self.message_type = None
        self.lanes = [lane for lane in self._all_lanes if lane.bind(self._topic, get_type)]
        self._is_log = bool(self.lanes) and channel.canonical_type == _LOG_TYPE and not why_undecodable(channel)
        if self._is_log:
            get_type()

    def deliver(self, message: Message, due: int) -> None:
        if message.channel is not self._channel:
            self.bind(message.channel)
        if is_paused := id(message) in self.paused:
            self.paused.remove(id(message))
        content = self._decode(message, is_paused)
        if self._is_log and is_own_logger(str(getattr(content, "name", ""))):
            return  # an event is logged, which would fire again
        self._count += 1
        is_old = self._count <= message.channel.latched_publishers and self._is_from_before_the_start(message)
        for lane in self.lanes:
            if isinstance(lane, IsolatedLane):
                lane.forward(due, self._topic, message, is_paused)
            elif content is not None or not lane.trigger.needs_content:
                lane.put(due, self._topic, content, is_old, is_paused)

    def _decode(self, message: Message, is_paused: bool) -> Any:
        try:
            return self.message_type.decode(message.data) if self.message_type else None
        except ValueError as error:
            cause = "it cannot be decoded" if is_paused else error
            for lane in self.lanes:
                if lane.trigger.needs_content:
                    self._faults[lane.trigger.name] = f"skipped a message on {self._topic}: {cause}"
            return None

    def _is_from_before_the_start(self, message: Message) -> bool:
        """A publish time is of no use if it is missing, a copy of the receive time, or on a clock ahead of ours."""
        if 0 < message.publish_time < message.time + JITTER and message.publish_time != message.time:
            return message.publish_time < self._start
        return message.time - self._start < _DISCOVERY_TIME


def _layout(channel: Channel) -> tuple[str, str, str]:
    return channel.canonical_type, channel.serialization, channel.definition
