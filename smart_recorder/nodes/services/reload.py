"""Each node's reload service."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from smart_recorder.config.schema import Config
from smart_recorder.core.computers import addressed
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import RELOAD_SERVICE
from smart_recorder.nodes.context import own_name
from smart_recorder.recorder.node_config import NodeConfig
from smart_recorder.srv import Reload

log = logging.getLogger(__name__)

_FOLLOW_PERIOD = 2.0
WORK_TIME = 10.0


class ReloadService:
    """`apply` is called on another thread than the node's loop. If it gives an event, the answer waits for that."""

    def __init__(
        self, node: Node, settings: NodeConfig, apply: Callable[[Config], threading.Event | None], name: str, tag: str
    ) -> None:
        self._node, self._settings, self._apply = node, settings, apply
        self._lock = threading.Lock()
        for service in RELOAD_SERVICE, addressed(RELOAD_SERVICE, tag):
            prefix = own_name(node, f"{service}/")
            node.create_service(Reload, prefix + name, partial(self._serve, prefix))
        if settings.follows:
            threading.Thread(target=self._follow, daemon=True).start()

    def _serve(self, prefix: str, request: Any, response: Any) -> Any:
        services = (name for name, _ in self._node.get_service_names_and_types() if name.startswith(prefix))
        response.peers = sorted({name.removeprefix(prefix) for name in services} - {"recorder"})
        try:
            response.changed, response.needs_restart = self._reload(request.check_only)
            response.success = True
        except Exception as error:  # a user's own trigger class can raise anything
            response.message = _describe(error)
        return response

    def _reload(self, check_only: bool) -> tuple[list[str], list[str]]:
        with self._lock:
            config, changed, needs_restart = self._settings.reload(check_only=check_only)
            if changed and not check_only:
                if (done := self._apply(config)) and not done.wait(WORK_TIME):
                    raise InputError("the node has accepted the config, but is held up and does not use it yet")
                log.info("reloaded %s", ", ".join(changed))
        return changed, needs_restart

    def _follow(self) -> None:
        """The client misses a node that is just starting, and may itself be stopped half way."""
        while True:
            time.sleep(_FOLLOW_PERIOD)
            try:
                if self._settings.is_behind:
                    self._reload(check_only=False)
            except Exception as error:
                log.error("cannot reload: %s", _describe(error))


def _describe(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError) else f"reading the config raised {type(error).__name__}"
    return text.encode(errors="replace").decode()
