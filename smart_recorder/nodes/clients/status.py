"""Listens for the status of a vehicle's running recorders."""

import contextlib
import json
import secrets
from collections.abc import Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import qos_profile_sensor_data

from smart_recorder import msg
from smart_recorder.core.computers import computer_of
from smart_recorder.core.topics import DIAGNOSTICS_TOPIC, STATUS_TOPIC
from smart_recorder.nodes.clients.service import Roster, spin_until
from smart_recorder.nodes.context import own_name, ros_node
from smart_recorder.nodes.status import diagnostic_name
from smart_recorder.restorer.status.figures import FIGURES
from smart_recorder.runs.health import State

_DIAGNOSTICS_TIMEOUT = 1.5


def read_status(timeout: float, ros_arguments: Sequence[str]) -> list[dict[str, Any]]:
    """Gives plain values for each of the vehicle's recorders, or one entry if none answers.

    The state of one that does not answer is "unknown", and a figure is None if it was not given.
    """
    statuses: dict[str, Any] = {}
    diagnoses: dict[str, Any] = {}
    with ros_node(f"status_{secrets.token_hex(4)}", ros_arguments) as (node, _):
        topic, name = own_name(node, STATUS_TOPIC), diagnostic_name(node)

        def on_status(status: Any) -> None:
            statuses[status.header.frame_id] = status

        def on_diagnostics(array: Any) -> None:
            diagnoses.update((array.header.frame_id, status) for status in array.status if status.name == name)

        roster = Roster(node)
        node.create_subscription(msg.RecorderStatus, topic, on_status, 10)
        node.create_subscription(DiagnosticArray, DIAGNOSTICS_TOPIC, on_diagnostics, qos_profile_sensor_data)
        if not spin_until(node, lambda: statuses, timeout):
            advice = "is a recorder running in this domain and namespace?"
            return [_unknown("", f"nothing came on {topic} in {timeout:g} s; {advice}")]
        roster.settle()
        spin_until(node, lambda: roster.live <= statuses.keys(), timeout)
        spin_until(node, lambda: statuses.keys() <= diagnoses.keys(), _DIAGNOSTICS_TIMEOUT)
    recorders = []
    for tag in sorted(statuses.keys() | roster.live | roster.silent):
        facts = _unknown(tag, "its recorder has fallen silent")
        if tag in diagnoses:
            facts |= _from_diagnosis(diagnoses[tag])
        if tag in statuses:
            facts |= _from_status(statuses[tag])
        recorders.append(facts)
    return recorders


def _unknown(tag: str, message: str) -> dict[str, Any]:
    return {
        "ok": False,
        "state": "unknown",
        "message": message,
        "computer": computer_of(tag) or None,
        "run": None,
        "hardware_id": None,
        "paused": None,
        "upload_error": None,
        **dict.fromkeys(figure.key for figure in FIGURES),
        "topics": [],
    }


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
