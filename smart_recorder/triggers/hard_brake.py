"""Fires when the speed falls quickly, forwards or in reverse."""

from dataclasses import dataclass

from smart_recorder.core.options import Topic, relative_topic
from smart_recorder.triggers.mean_shift import MeanShift


@dataclass(kw_only=True)
class HardBrake(MeanShift):
    shift_name = "fall"

    topic: Topic = relative_topic("odom")
    field: str = "twist.twist.linear.x"
    threshold: float = 3.5

    def signal(self, value: float) -> float:
        return abs(value)

    def shift(self, older: float, newer: float) -> float:
        return older - newer
