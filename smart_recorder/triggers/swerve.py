"""Fires when the steering changes quickly, in either direction."""

from dataclasses import dataclass

from smart_recorder.core.options import Seconds, Topic, relative_topic
from smart_recorder.core.topics import CHASSIS_TOPIC
from smart_recorder.triggers.mean_shift import MeanShift


@dataclass(kw_only=True)
class Swerve(MeanShift):
    topic: Topic = relative_topic(CHASSIS_TOPIC)
    field: str = "steering_percentage"
    threshold: float = 25.0
    backward_time: Seconds = 15.0
    forward_time: Seconds = 15.0

    def signal(self, value: float) -> float:
        return value

    def shift(self, older: float, newer: float) -> float:
        return abs(older - newer)
