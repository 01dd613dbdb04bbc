"""Listens to the running robot for a moment, as the recorder would."""

import contextlib
import logging
import time
from collections.abc import Sequence

from rclpy.utilities import get_rmw_implementation_identifier

from smart_recorder.checks.doctor import Observation
from smart_recorder.checks.survey import Survey
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import InputError
from smart_recorder.nodes.context import ros_distro, ros_node
from smart_recorder.nodes.subscriptions.discovery import Subscriptions
from smart_recorder.nodes.subscriptions.graph import published_types
from smart_recorder.nodes.subscriptions.polling import spinning
from smart_recorder.nodes.transport import udp_capacity
from smart_recorder.udp.capture import Capture

_DISCOVERY_TIME = 1.5
_SHORTEST_SURVEY = 0.5


def observe(config: Config, seconds: float, ros_arguments: Sequence[str]) -> Observation:
    with ros_node("doctor", ros_arguments) as (node, executor), spinning(executor), contextlib.ExitStack() as cleanup:
        logging.getLogger("smart_recorder").setLevel(logging.ERROR)  # the findings say it all
        subscriptions = Subscriptions(node, config.topics.records)
        captures = []
        for entry in config.udp:
            with contextlib.suppress(InputError):  # a running recorder has the port
                captures.append(Capture(entry))
                cleanup.callback(captures[-1].stop)
        start = time.monotonic() + _DISCOVERY_TIME
        survey = Survey(seconds=max(_SHORTEST_SURVEY, seconds))
        largest = 0
        while (now := time.monotonic()) < start + survey.seconds:
            messages = [*subscriptions.drain().messages]
            largest = max([largest, *(len(message.data) for message in messages)])
            messages += [message for capture in captures for message in capture.take()[0]]
            if now >= start:
                survey.add(messages)
            else:  # what a latched topic held comes now, and tells its class but not its rate
                for message in messages:
                    survey.of(message.channel).first_size = len(message.data)
            subscriptions.wait(0.1)
        for channel in subscriptions.channels:
            survey.of(channel).channel = channel
        subscriptions.stop_waiting()
        problems = list(subscriptions.warnings.values())
        return Observation(
            ros_distro(),
            get_rmw_implementation_identifier(),
            survey,
            largest,
            published_types(node),
            problems,
            udp_capacity(),
        )
