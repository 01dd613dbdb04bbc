"""Publishes a recording as its original topics, with /clock."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from std_srvs.srv import SetBool

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message
from smart_recorder.core.topics import CLOCK_TOPIC, DIAGNOSTICS_TOPIC, NAMESPACE
from smart_recorder.core.units import LONGEST_SILENCE, SECOND
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import own_name, ros_node
from smart_recorder.nodes.publishers import Publishers
from smart_recorder.nodes.viewer import event_markers, rviz2
from smart_recorder.playback.clock import reading
from smart_recorder.playback.playlist import Playlist, ReadAhead
from smart_recorder.playback.rviz_view import MARKERS_TOPIC, Scene
from smart_recorder.srv import Seek

_CLOCK_PERIOD = 0.02
_LEAD_IN_PERIOD = 0.01  # between the frames from a key frame to the start, since a burst would overflow queues
_MAX_LAG = 0.5  # further behind than this, time waits and messages do not rush
_DISCOVERY_TIME = 1.5  # in which the publishers of a running robot are found
_GRAPH_PERIOD = 0.25
_SHARED_TOPICS = "/rosout", "/parameter_events", DIAGNOSTICS_TOPIC


class _Player:
    def __init__(self, node: Node, playlist: Playlist, *, rate: float, paused: bool) -> None:
        self._playlist, self._rate, self._paused = playlist, rate, paused
        self.publishers = Publishers(node, decoded=playlist.video.channels)
        for channel in playlist.channels:
            self.publishers.publisher(channel)
        self.clock = node.create_publisher(Clock, CLOCK_TOPIC, 10)
        self.ahead = ReadAhead(playlist.messages(playlist.start))
        self._start = self._position = playlist.start
        self._origin = math.nan
        self._reading = playlist.clock.reading_at(playlist.start)
        node.create_service(SetBool, own_name(node, f"{NAMESPACE}/player/pause"), self._pause)
        node.create_service(Seek, own_name(node, f"{NAMESPACE}/player/seek"), self._seek)

    def move_to(self, time: int) -> None:
        self.ahead.close()
        self.ahead, self._position, self._origin = ReadAhead(self._playlist.messages(time)), time, math.nan
        self._start, self._reading = time, self._playlist.clock.reading_at(time)

    def _publish_clock(self, time: int | None) -> None:
        if time is not None:
            self.clock.publish(Clock(clock=conversions.stamp(time)))

    def _publish(self, message: Message) -> None:
        if message.channel in self._playlist.clock.channels:
            self._reading = reading(message)
            self._publish_clock(self._reading)
        elif publisher := self.publishers.publisher(message.channel):
            publisher.publish(message.data)

    def play_for(self, seconds: float) -> None:
        """`_origin` is the real time that stands for `_position`; NaN while time stands still."""
        until, ready = time.monotonic() + seconds, self.ahead.ready
        if not self._playlist.clock.channels:
            self._publish_clock(self._position)
        elif self._paused:  # so that a node which starts now learns the time
            self._publish_clock(self._reading)
        while (now := time.monotonic()) < until:
            if self._paused or not ready:
                self._origin = math.nan if self._paused else self._origin
                time.sleep(min(0.005, until - now))
                continue
            if ready[0].time < self._start:
                self._publish(self.ahead.pop())
                self._origin = math.nan
                time.sleep(_LEAD_IN_PERIOD)
                continue
            gap = ready[0].time - self._position
            due = self._origin + gap / SECOND / self._rate
            if math.isnan(due) or now - due > _MAX_LAG or gap > LONGEST_SILENCE:
                self._position = self._position if math.isnan(due) else ready[0].time
                self._origin = now
            elif due > until:
                self._position += round((until - self._origin) * self._rate * SECOND)
                self._origin = until
                time.sleep(until - now)
            else:
                time.sleep(max(0.0, due - now))
                message = self.ahead.pop()
                self._position, self._origin = message.time, due
                self._publish(message)

    @property
    def is_done(self) -> bool:
        return self.ahead.is_exhausted and not self._paused

    def _pause(self, request: Any, response: Any) -> Any:
        self._paused, response.success = request.data, True
        response.message = f"at {(self._position - self._playlist.source.start) / SECOND:.3f} s"
        return response

    def _seek(self, request: Any, response: Any) -> Any:
        playlist = self._playlist
        length = (playlist.end - playlist.source.start) / SECOND
        try:
            if not request.event and not 0 <= request.time <= length:
                raise InputError(f"the time must be from 0 to {length:.3f} s")
            self.move_to(
                playlist.event_start(request.event)
                if request.event
                else playlist.source.start + round(request.time * SECOND)
            )
            response.success = True
        except InputError as error:
            response.message = str(error)
        return response


def _refuse_live_topics(node: Node, publishers: Iterable[Any]) -> None:
    """Another publisher on a played topic means that a robot or a simulator may be running, and would act on ours."""
    live = sorted(
        topic
        for topic in {publisher.topic_name for publisher in publishers}
        if topic not in _SHARED_TOPICS and f"{NAMESPACE}/" not in topic and node.count_publishers(topic) > 1
        if any(other.node_name != node.get_name() for other in node.get_publishers_info_by_topic(topic))
    )
    if live:
        raise InputError(
            f"another node publishes {', '.join(live)}, so a robot may be running here and would act on the recording; "
            "play in a ROS_DOMAIN_ID of your own, choose other --topics, or give --force if the node is yours"
        )


def run(
    playlist: Playlist,
    ros_arguments: Sequence[str],
    should_stop: Callable[[], bool],
    *,
    rate: float,
    loop: bool,
    paused: bool,
    delay: float,
    rviz: bool,
    force: bool,
) -> None:
    """With rviz, it stays until that is closed, so that one can still seek at the end."""
    with ros_node("player", ros_arguments) as (node, executor), contextlib.ExitStack() as cleanup:
        scene = Scene(playlist)
        viewer = cleanup.enter_context(rviz2(node, scene)) if rviz else None
        cleanup.enter_context(event_markers(node, scene))
        player = _Player(node, playlist, rate=rate, paused=paused)
        cleanup.callback(lambda: player.ahead.close())
        publishers = player.clock, *player.publishers.by_topic.values()
        delay = delay if force else max(delay, _DISCOVERY_TIME)
        next_look = 0.0
        begin, deadline = time.monotonic() + delay, time.monotonic() + 30
        while not should_stop() and not (viewer and viewer.poll() is not None):
            if viewer and time.monotonic() < deadline and not node.count_subscribers(own_name(node, MARKERS_TOPIC)):
                begin = time.monotonic() + delay  # rviz is still starting
            if time.monotonic() < begin:
                executor.spin_once(timeout_sec=_CLOCK_PERIOD)
                continue
            if not force and time.monotonic() >= next_look:
                _refuse_live_topics(node, publishers)
                next_look = time.monotonic() + _GRAPH_PERIOD
            player.play_for(_CLOCK_PERIOD)
            executor.spin_once(timeout_sec=0)
            if player.is_done and loop:
                player.move_to(playlist.start)
            elif player.is_done and not viewer:
                for publisher in publishers:
                    publisher.wait_for_all_acked(Duration(seconds=2))
                return
