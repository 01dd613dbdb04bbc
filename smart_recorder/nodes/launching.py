"""What the launch files share."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from launch import LaunchContext
from launch.actions import LogInfo, Shutdown, TimerAction
from launch_ros.actions import Node

from smart_recorder.core.errors import InputError
from smart_recorder.recorder.restarts import NODES, RestartPolicy
from smart_recorder.recorder.startup import Launch, Overrides


def recording_nodes(
    config: str, output: str, *, use_sim_time: bool = False, on_stopped: Callable[[], str] | None = None
) -> list[Node]:
    """Raises InputError before any node starts, which makes `ros2 launch` print it and exit 1."""
    launch = Launch(config or None, Path(output), Overrides(use_sim_time))
    failures: list[str] = []
    running = set(NODES)
    policies = {verb: RestartPolicy(verb, time.monotonic()) for verb in NODES}

    def node(verb: str) -> Node:
        # Launch's own `respawn` would also restart a node that refused its input, without end.
        def on_exit(event: Any, context: LaunchContext) -> list[Any]:
            delay = policies[verb].delay_after_exit(event.returncode, time.monotonic())
            if not context.is_shutdown and delay is not None:
                notice = LogInfo(msg=f"the {verb} ended with status {event.returncode}; restarting it in {delay:g} s")
                return [notice, TimerAction(period=delay, actions=[node(verb)])]
            running.discard(verb)
            if not context.is_shutdown and policies[verb].is_essential:
                failures.append(verb)
                if running:
                    return [Shutdown(reason=f"the {verb} cannot run")]
            if failures and not running:
                raise InputError(f"the {failures[0]} refused to run; its message is above")
            return [LogInfo(msg=on_stopped())] if on_stopped and verb == "restorer" else []

        return Node(
            package="smart_recorder",
            executable=verb,
            arguments=launch.node_arguments,
            output="screen",
            sigkill_timeout=str(launch.stop_limit),
            on_exit=on_exit,
        )

    return [node(verb) for verb in NODES]


def flags(context: LaunchContext, names: Iterable[str]) -> list[str]:
    """The launch arguments that were given, as a verb's flags."""
    values = ((name.replace("_", "-"), context.launch_configurations[name]) for name in names)
    return [f"--{name}={value}" for name, value in values if value]


def lone_node(verb: str, arguments: list[str]) -> Node:
    """Left to itself, `ros2 launch` exits 0 when a node has failed."""

    def on_exit(event: Any, context: LaunchContext) -> None:
        if event.returncode and not context.is_shutdown:
            raise InputError(f"{verb} ended with status {event.returncode}; its message is above")

    return Node(package="smart_recorder", executable=verb, arguments=arguments, output="screen", on_exit=on_exit)
