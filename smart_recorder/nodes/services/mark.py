"""The restorer's Mark service."""

import math
import secrets
import threading
import time
from dataclasses import replace
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from smart_recorder import msg
from smart_recorder.clips.events import event_from_interval
from smart_recorder.core.model import PRIORITY_CRITICAL, Event
from smart_recorder.core.topics import INTERVALS_TOPIC, MARK_SERVICE
from smart_recorder.core.units import nanoseconds
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import own_name
from smart_recorder.restorer.restorer import Restorer
from smart_recorder.srv import Mark

DURABLE_WITHIN = 8.0
_LONGEST_ASKED = 1e9  # seconds


class MarkService:
    def __init__(self, node: Node, restorer: Restorer) -> None:
        self._node, self._restorer = node, restorer
        self._intervals = node.create_publisher(msg.Interval, own_name(node, INTERVALS_TOPIC), conversions.latched(100))
        self._waiting: list[tuple[Future, threading.Event, float]] = []
        node.create_service(Mark, own_name(node, MARK_SERVICE), self._mark, callback_group=ReentrantCallbackGroup())

    @property
    def are_waiting(self) -> bool:
        return bool(self._waiting)

    def settle(self) -> None:
        """Lets the calls go on whose event is durable, or is overdue."""
        for future, durable, deadline in self._waiting:
            if durable.is_set() or time.monotonic() > deadline:
                future.set_result(durable.is_set())
        self._waiting = [call for call in self._waiting if not call[0].done()]

    async def _mark(self, request: Any, response: Any) -> Any:
        asked = request.backward_time, request.forward_time
        if not all(math.isfinite(span) and span >= 0 for span in asked):
            response.message = "backward_time and forward_time must be seconds, 0 or more"
            return response
        backward = min(asked[0], self._restorer.config.max_backward_time)
        forward = min(asked[1], self._restorer.config.longest_event - backward)
        if (backward, forward) != asked:
            response.message = f"the span is limited to {backward:g} s back and {forward:g} s forward"
        now = self._restorer.snapshot.now()
        if not now:
            response.message = "there is no /clock yet"
            return response
        span = now - nanoseconds(backward), now + nanoseconds(forward)
        event = Event(secrets.token_hex(8), "mark", request.label, now, *span, PRIORITY_CRITICAL)
        if (backward, forward) != asked:
            back, ahead = (nanoseconds(min(seconds, _LONGEST_ASKED)) for seconds in asked)
            self._restorer.note_asked(replace(event, begin=now - back, end=now + ahead))
        interval = conversions.interval(event)
        future, durable = Future(executor=self._node.executor), threading.Event()
        self._waiting.append((future, durable, time.monotonic() + DURABLE_WITHIN))
        self._restorer.submit(event_from_interval(interval), durable.set)
        self._intervals.publish(interval)
        response.id, response.success = interval.id, await future
        if not response.success:
            response.message = (
                f"the event is not on disk yet: {self._restorer.snapshot.error or 'nothing is being recorded'}"
            )
        return response
