"""Asks the vehicle's recorders to pause topics, or to resume."""

from collections.abc import Sequence

from std_srvs.srv import Trigger

from smart_recorder.core.topics import PAUSE_SERVICE, RESUME_SERVICE
from smart_recorder.nodes.clients.service import Reply, service_client
from smart_recorder.srv import Pause


def request_pause(topics: Sequence[str], timeout: float, ros_arguments: Sequence[str]) -> list[Reply]:
    with service_client("pause", timeout, ros_arguments) as client:
        return client.call_all(Pause, PAUSE_SERVICE, topics=list(topics))


def request_resume(timeout: float, ros_arguments: Sequence[str]) -> list[Reply]:
    with service_client("resume", timeout, ros_arguments) as client:
        return client.call_all(Trigger, RESUME_SERVICE)
