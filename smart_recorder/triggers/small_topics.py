"""Never fires. Small topics are kept throughout unless a config disables this trigger."""

from dataclasses import dataclass

from smart_recorder.core.options import Seconds
from smart_recorder.triggers.base import Trigger


@dataclass(kw_only=True)
class SmallTopics(Trigger):
    backward_time: Seconds = 0.0
    forward_time: Seconds = 0.0
