"""Starts and ends rclpy for one process."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import distributions

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from smart_recorder.core.shutdown import defer_teardown
from smart_recorder.core.topics import NAMESPACE

_closers: list[Callable[[], None]] = []


class _RosLogHandler(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows one severity for each line of code that logs.
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._logger.warning(self.format(record))
        else:
            self._logger.info(self.format(record))


@contextmanager
def ros_node(name: str, ros_arguments: Sequence[str] = ()) -> Iterator[tuple[Node, SingleThreadedExecutor]]:
    """Signals are left to the caller: rclpy's handlers would end DDS before the last messages are taken."""
    rclpy.init(args=[name, *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    node = Node(name, namespace=NAMESPACE)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    logger = logging.getLogger("smart_recorder")
    handlers, logger.handlers = logger.handlers, [_RosLogHandler(node)]
    try:
        yield node, executor
    finally:
        logger.handlers = handlers
        defer_teardown(lambda: _shut_down(executor))


def close_before_node(close: Callable[[], None]) -> None:
    """For what the process's node must outlive."""
    _closers.append(close)


def _shut_down(executor: SingleThreadedExecutor) -> None:
    while _closers:
        _closers.pop()()
    for node in executor.get_nodes():
        node.destroy_node()
    executor.shutdown()
    rclpy.shutdown()


def wants_sim_time(node: Node) -> bool:
    return bool(node.get_parameter("use_sim_time").value)


def ros_distro() -> str:
    """The ROS wheels set no ROS_DISTRO, but are named like ros-jazzy-rclpy."""
    names = (package.name or "" for package in distributions())
    wheels = (name.split("-")[1] for name in names if name.count("-") == 2 and name.endswith("-rclpy"))
    return os.environ.get("ROS_DISTRO") or next(wheels, "")
