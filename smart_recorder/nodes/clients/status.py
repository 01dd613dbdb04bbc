"""Listens for a running recorder's status."""

import contextlib
import json
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import qos_profile_sensor_data

from smart_recorder import msg
from smart_recorder.core.topics import DIAGNOSTICS_TOPIC, STATUS_TOPIC
from smart_recorder.nodes.context import own_name, ros_node
from smart_recorder.nodes.status import diagnostic_name
from smart_recorder.restorer.status.figures import FIGURES
from smart_recorder.runs.health import State

_DIAGNOSTICS_TIMEOUT = 1.5


def read_status(timeout: float, ros_arguments: Sequence[str]) -> dict[str, Any]:
    """As plain values. The state is "unknown" if no recorder answers, and a figure is None if it was not given."""
    statuses: list[Any] = []
    diagnoses: list[Any] = []
    with ros_node(f"status_{secrets.token_hex(4)}", ros_arguments) as (node, executor):
        topic, name = own_name(node, STATUS_TOPIC), diagnostic_name(node)

        def on_diagnostics(array: Any) -> None:
            diagnoses.extend(status for status in array.status if status.name == name)

        def spin_until(is_done: Callable[[], object], seconds: float) -> None:
            deadline = time.monotonic() + seconds
            while not is_done() and (left := deadline - time.monotonic()) > 0:
                executor.spin_once(timeout_sec=min(left, 0.2))  # Ctrl-C is noticed only between spins

        node.create_subscription(msg.RecorderStatus, topic, statuses.append, 10)
        node.create_subscription(DiagnosticArray, DIAGNOSTICS_TOPIC, on_diagnostics, qos_profile_sensor_data)
        spin_until(lambda: statuses, timeout)
        if statuses:
            spin_until(lambda: diagnoses, _DIAGNOSTICS_TIMEOUT)
    facts: dict[str, Any] = {
        "ok": False,
        "state": "unknown",
        "message": f"nothing came on {topic} in {timeout:g} s; is a recorder running in this domain and namespace?",
        "run": None,
        "hardware_id": None,
        "paused": None,
        "upload_error": None,
        **dict.fromkeys(figure.key for figure in FIGURES),
        "topics": [],
    }
    if diagnoses:
        facts |= _from_diagnosis(diagnoses[-1])
    if statuses:
        facts |= _from_status(statuses[-1])
    return facts


def _from_diagnosis(diagnosis: Any) -> dict[str, Any]:
    facts = {"hardware_id": diagnosis.hardware_id}
    texts = {item.key: item.value for item in diagnosis.values}
    facts["paused"] = "paused" in texts
    facts["upload_error"] = texts.get("upload_error")
    for figure in FIGURES:
        with contextlib.suppress(KeyError, ValueError):  # the recorder may be of another release
            facts[figure.key] = json.loads(texts[figure.key])
    return facts


def _from_status(status: Any) -> dict[str, Any]:
    fields = msg.TopicStats.get_fields_and_field_types()
    return {
        "ok": status.state == State.RECORDING,
        "state": next((state.name.lower() for state in State if state == status.state), "unknown"),
        "message": status.message,
        "run": status.run,
        "pre_roll": round(status.pre_roll, 1),
        "pending_clips": status.pending_clips,
        "spool_bytes": status.spool_bytes,
        "topics": [{name: getattr(topic, name) for name in fields} for topic in status.topics],
    }
