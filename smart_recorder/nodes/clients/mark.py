"""Asks the vehicle's restorers to add a manual event."""

from collections.abc import Sequence

from smart_recorder.core.topics import MARK_AT_SERVICE, MARK_SERVICE
from smart_recorder.nodes import conversions
from smart_recorder.nodes.clients.service import Reply, service_client
from smart_recorder.nodes.services.mark import DURABLE_WITHIN
from smart_recorder.srv import Mark, MarkAt


def request_mark(label: str, span: dict[str, float], timeout: float, ros_arguments: Sequence[str] = ()) -> list[Reply]:
    with service_client("mark", timeout, ros_arguments) as client:
        return client.call_all(Mark, MARK_SERVICE, work_time=DURABLE_WITHIN, label=label, **span)


def request_mark_at(
    label: str, time: int, span: dict[str, float], timeout: float, ros_arguments: Sequence[str]
) -> list[Reply]:
    with service_client("mark", timeout, ros_arguments) as client:
        stamp = conversions.stamp(time)
        return client.call_all(MarkAt, MARK_AT_SERVICE, work_time=DURABLE_WITHIN, label=label, time=stamp, **span)
