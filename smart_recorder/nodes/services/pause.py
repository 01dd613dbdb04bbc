"""The recorder's pause and resume services."""

import logging
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from smart_recorder.config.names import resolve_pattern
from smart_recorder.config.schema import Config
from smart_recorder.core import options
from smart_recorder.core.computers import addressed
from smart_recorder.core.errors import InputError
from smart_recorder.core.patterns import Patterns
from smart_recorder.core.topics import PAUSE_SERVICE, RESUME_SERVICE, matches
from smart_recorder.nodes.context import own_name
from smart_recorder.recorder.session import Session
from smart_recorder.spool.timeline import read_clocks
from smart_recorder.srv import Pause

log = logging.getLogger(__name__)

_MAX_PATTERNS, _MAX_LENGTH = 1000, 255


class PauseServices:
    """A request takes effect in its callback, whatever the recorder's loop is doing."""

    def __init__(self, node: Node, config: Config, session: Session, on_change: Callable[[], object], tag: str) -> None:
        self._node, self._config, self._session, self._on_change = node, config, session, on_change
        remaps = dict(config.remaps)  # the node may be one that ROS gives no rules
        for kind, name, callback in (Pause, PAUSE_SERVICE, self._pause), (Trigger, RESUME_SERVICE, self._resume):
            node.create_service(kind, remaps.get(own_name(node, name), own_name(node, name)), callback)
            node.create_service(kind, own_name(node, addressed(name, tag)), callback)

    def _pause(self, request: Any, response: Any) -> Any:
        now = read_clocks()
        try:
            topics = self._patterns(list(request.topics))
        except InputError as error:
            response.message = f"nothing more was paused: {error}"
            return response
        self._session.gate.pause(topics, now)
        self._answer(response, "the pause is in force, but may not survive a restart")
        present = [topic for topic, _ in self._node.get_topic_names_and_types()]
        if unknown := [pattern for pattern in topics if not any(matches(topic, (pattern,)) for topic in present)]:
            response.message += f"; no topic matches {', '.join(unknown)} so far"
        return response

    def _resume(self, _: Any, response: Any) -> Any:
        self._session.gate.resume(read_clocks())
        self._answer(response, "resumed, but a restart would bring the pause back")
        return response

    def _patterns(self, texts: list[str]) -> tuple[str, ...]:
        known = sum(len(pause.topics) for pause in self._session.pauses.state.requested)
        if texts and (known + len(texts) > _MAX_PATTERNS or max(map(len, texts)) > _MAX_LENGTH):
            raise InputError(f"the limit is {_MAX_PATTERNS} patterns of {_MAX_LENGTH} characters each")
        patterns = options.convert(Patterns, options.as_node(texts), "topics")
        return tuple(resolve_pattern(text, self._config.namespace, {}) for text in patterns) or ("*",)

    def _answer(self, response: Any, if_unsaved: str) -> None:
        fault = self._session.pauses.save()
        state = "; ".join(map(str, self._session.gate.in_force)) or "resumed"
        response.success, response.message = not fault, f"{if_unsaved}: {fault}" if fault else state
        log.info("%s", response.message)
        self._on_change()
