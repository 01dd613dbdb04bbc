"""Calls the services of a vehicle's running recorders, for the verbs that control them."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from smart_recorder.core.computers import addressed, computer_of, is_tag
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import COMPUTERS_TOPIC, PAUSE_RULES_TOPIC
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import own_name, ros_node

_ROSTER_TIME = 1.0  # how long after a recorder is found its roster may take
_SLOW_ROSTER_TIME = 5.0  # and how much longer, if DDS shows that there is more to hear
_SPIN = 0.02


class Reply(NamedTuple):
    """One recorder's answer. `computer` is empty if it is the only one, and `is_silent` if it was not expected to."""

    computer: str
    success: bool
    message: str
    answer: Any = None
    is_silent: bool = False


def spin_until(node: Node, is_done: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done() and (left := deadline - time.monotonic()) > 0:
        node.executor.spin_once(timeout_sec=min(left, _SPIN))
    return bool(is_done())


class Roster:
    """The vehicle's recorders by their tags. Each lists the others, since DDS may find one long before the next."""

    def __init__(self, node: Node) -> None:
        self._lists: dict[str, dict[str, str]] = {}  # the latest of each sender
        self._node = node
        self._topic = own_name(node, COMPUTERS_TOPIC)
        node.create_subscription(DiagnosticStatus, self._topic, self._add, conversions.latched(100))

    @property
    def live(self) -> set[str]:
        return {tag for listed in self._lists.values() for tag, state in listed.items() if state == "live"}

    @property
    def silent(self) -> set[str]:
        return {tag for listed in self._lists.values() for tag in listed} - self.live

    def settle(self) -> None:
        """Waits for the lists, once a recorder has been found."""
        spin_until(self._node, self._has_all_lists, _ROSTER_TIME)
        has_several = self._node.count_publishers(own_name(self._node, PAUSE_RULES_TOPIC)) > 1
        if has_several or self._node.count_publishers(self._topic):
            spin_until(self._node, self._has_all_lists, _SLOW_ROSTER_TIME)

    def _has_all_lists(self) -> bool:
        return bool(len(self._lists) >= max(1, self._node.count_publishers(self._topic)))

    def _add(self, roster: Any) -> None:
        self._lists[roster.hardware_id] = {entry.key: entry.value for entry in roster.values if is_tag(entry.key)}


class ServiceClient:
    """Names of services are without the robot's namespace."""

    def __init__(self, node: Node, timeout: float) -> None:
        self._node, self._timeout = node, timeout
        self._roster = Roster(node)
        self._clients: dict[str, Any] = {}

    def recorders(self, kind: Any, name: str) -> tuple[list[str], list[Reply]]:
        """Returns the tags of the recorders to call, and a reply for each silent one. A lone recorder's tag is empty.

        Raises InputError if none offers the service.
        """
        if not spin_until(self._node, self._client(kind, name).service_is_ready, self._timeout):
            raise InputError(self._not_offered(name))
        self._roster.settle()
        tags = self._roster.live | self._roster.silent
        if len(tags) < 2:
            return [""], []
        return sorted(self._roster.live), [self.failure(tag, "") for tag in sorted(self._roster.silent)]

    def failure(self, tag: str, cause: str) -> Reply:
        if self._is_gone(tag):
            return Reply(computer_of(tag), False, "it has fallen silent, and was not reached", is_silent=True)
        return Reply(computer_of(tag), False, cause)

    def call_all(self, kind: Any, name: str, *, work_time: float = 0.0, **request: Any) -> list[Reply]:
        """Calls each recorder as soon as it is found, so that none waits for another."""
        tags, silent = self.recorders(kind, name)
        calls: dict[str, Any] = {}

        def call_those_found() -> bool:
            for tag in tags:
                client = self._client(kind, addressed(name, tag))
                if tag not in calls and client.service_is_ready():
                    calls[tag] = client.call_async(kind.Request(**request))
            return all(tag in calls or self._is_gone(tag) for tag in tags)

        def have_all_answered() -> bool:
            return all(call.done() or self._is_gone(tag) for tag, call in calls.items())

        spin_until(self._node, call_those_found, self._timeout)
        spin_until(self._node, have_all_answered, work_time + self._timeout)
        replies = []
        for tag in tags:
            if tag in calls and calls[tag].done():
                answer = calls[tag].result()
                replies.append(Reply(computer_of(tag), answer.success, answer.message, answer))
            else:
                replies.append(self.failure(tag, f"{own_name(self._node, name)} did not answer"))
        return replies + silent

    def call(self, kind: Any, name: str, tag: str, *, work_time: float = 0.0, **request: Any) -> Any:
        """Raises InputError if there is no answer."""
        client = self._client(kind, addressed(name, tag))
        spin_until(self._node, lambda: client.service_is_ready() or self._is_gone(tag), self._timeout)
        if not client.service_is_ready():
            raise InputError(self._not_offered(name))
        answer = client.call_async(kind.Request(**request))
        spin_until(self._node, lambda: answer.done() or self._is_gone(tag), work_time + self._timeout)
        if not answer.done():
            raise InputError(f"{own_name(self._node, name)} did not answer")
        return answer.result()

    def _is_gone(self, tag: str) -> bool:
        """The others take a few seconds to miss one that has just died."""
        return bool(tag) and tag not in self._roster.live

    def _client(self, kind: Any, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = self._node.create_client(kind, own_name(self._node, name))
        return self._clients[name]

    def _not_offered(self, name: str) -> str:
        return (
            f"no recorder offers {own_name(self._node, name)} after {self._timeout:g} s; "
            "is one running in this ROS_DOMAIN_ID and namespace?"
        )


@contextmanager
def service_client(verb: str, timeout: float, ros_arguments: Sequence[str]) -> Iterator[ServiceClient]:
    with ros_node(f"{verb}_{secrets.token_hex(4)}", ros_arguments) as (node, _):
        yield ServiceClient(node, timeout)
