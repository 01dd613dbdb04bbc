"""Calls the services of a running recorder, for the verbs that control it."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rclpy.node import Node

from smart_recorder.core.errors import InputError
from smart_recorder.nodes.context import own_name, ros_node


class ServiceClient:
    def __init__(self, node: Node, timeout: float) -> None:
        self._node, self._timeout = node, timeout
        self._clients: dict[str, Any] = {}

    def call(self, kind: Any, name: str, *, work_time: float = 0.0, **request: Any) -> Any:
        """`name` is without the robot's namespace. Raises InputError if there is no answer."""
        service = own_name(self._node, name)
        if service not in self._clients:
            self._clients[service] = self._node.create_client(kind, service)
        if not self._clients[service].wait_for_service(self._timeout):
            raise InputError(
                f"no recorder offers {service} after {self._timeout:g} s; "
                "is one running in this ROS_DOMAIN_ID and namespace?"
            )
        answer = self._clients[service].call_async(kind.Request(**request))
        self._node.executor.spin_until_future_complete(answer, work_time + self._timeout)
        if not answer.done():
            raise InputError(f"{service} did not answer")
        return answer.result()


@contextmanager
def service_client(verb: str, timeout: float, ros_arguments: Sequence[str]) -> Iterator[ServiceClient]:
    with ros_node(f"{verb}_{secrets.token_hex(4)}", ros_arguments) as (node, _):
        yield ServiceClient(node, timeout)
