"""Asks nodes for the definitions of the types that they publish, and never waits for an answer."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from rclpy.exceptions import InvalidServiceNameException
from rclpy.node import Node

from smart_recorder.core.backoff import Backoff
from smart_recorder.messages.descriptions import definition_from

_MOST_REQUESTS = 5  # to one node at once, since its service keeps only 10


class TypeVersion(NamedTuple):
    name: str
    hash: str


@dataclass
class _Request:
    service: str
    future: Any
    attempt: int
    backoff: Backoff


def service_of(publisher: Any) -> str:
    """Empty as long as the name of the endpoint's node is not known."""
    if not publisher.node_name or "_NODE_NAME_UNKNOWN_" in publisher.node_name:
        return ""
    return f"{publisher.node_namespace.rstrip('/')}/{publisher.node_name}/get_type_description"


class TypeDescriptions:
    """The node must be spinning on another thread."""

    def __init__(self, node: Node) -> None:
        self.definitions: dict[TypeVersion, str] = {}
        self.failures: dict[TypeVersion, str] = {}
        self._node = node
        self._clients: dict[str, Any] = {}
        self._requests: dict[TypeVersion, _Request] = {}

    def ask(self, wanted: dict[TypeVersion, set[str]]) -> None:
        """Reads the answers, and sends the requests that are due. `wanted` has the services that know each type."""
        for version, request in list(self._requests.items()):
            if request.future and request.future.done():
                self._read(version, request.future.result())
                request.future = None
            if version in self.definitions or request.service not in wanted.get(version, ()):
                self._withdraw(self._requests.pop(version))
        wanted = {version: services for version, services in wanted.items() if version not in self.definitions}
        self._keep_clients({service for services in wanted.values() for service in services})
        for version, services in wanted.items():
            self._send(version, sorted(services))

    def _read(self, version: TypeVersion, response: Any) -> None:
        try:
            if not response.successful:
                raise ValueError(response.failure_reason)
            if (described := response.type_description.type_description.type_name) != version.name:
                raise ValueError(f"it describes {described}")
            self.definitions[version] = definition_from(response.type_description, response.type_sources)
        except ValueError as error:
            self.failures[version] = str(error)

    def _send(self, version: TypeVersion, services: list[str]) -> None:
        now, last = time.monotonic(), self._requests.get(version)
        if last and not last.backoff.is_due(now):
            return
        awaited = (other for other in self._requests.values() if other.future and not other.backoff.is_due(now))
        load = Counter(request.service for request in awaited)
        clients = {service: self._clients[service] for service in services if load[service] < _MOST_REQUESTS}
        ready = [service for service, client in clients.items() if client and client.service_is_ready()]
        if not ready:
            return
        if last:
            self._withdraw(last)
        attempt = last.attempt + 1 if last else 0
        service = ready[attempt % len(ready)]  # in turn, since a node that does not spin never answers
        question = clients[service].srv_type.Request(
            type_name=version.name, type_hash=version.hash, include_type_sources=True
        )
        backoff = last.backoff if last else Backoff(first=1.0, longest=30.0)
        if attempt < len(ready):  # the wait grows only once every node has been asked
            backoff.reset()
        backoff.fail(now)
        self._requests[version] = _Request(service, clients[service].call_async(question), attempt, backoff)

    def _withdraw(self, request: _Request) -> None:
        if request.future:
            self._clients[request.service].remove_pending_request(request.future)

    def _keep_clients(self, services: set[str]) -> None:
        for service in self._clients.keys() - services:
            if client := self._clients.pop(service):
                self._node.executor.create_task(self._node.destroy_client, client)  # on the thread that waits on it
        for service in services - self._clients.keys():
            self._clients[service] = self._create_client(service)

    def _create_client(self, service: str) -> Any:
        from type_description_interfaces.srv import GetTypeDescription  # Humble lacks it, and has no hash to ask for

        try:
            return self._node.create_client(GetTypeDescription, service)
        except InvalidServiceNameException:  # the publisher is plain DDS, and belongs to no node
            return None
