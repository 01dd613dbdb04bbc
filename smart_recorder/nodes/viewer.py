"""What playback does for rviz2: starts it, and gives it a marker at each event."""

import contextlib
import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator

from rclpy.node import Node
from visualization_msgs.msg import Marker, MarkerArray

from smart_recorder.core.errors import InputError
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import own_name
from smart_recorder.playback.rviz_view import MARKERS_TOPIC, Scene

_MARKER_PERIOD = 0.5


def _markers(scene: Scene) -> MarkerArray:
    markers: list[Marker] = []
    unit, earlier = scene.reach / 30, Counter[tuple[float, ...]]()
    for number, event in enumerate(scene.events, 1):
        if not (place := scene.place_at(event.time)):
            continue
        label_lift = 2.6 + 1.2 * earlier[place]  # labels at one place stand above each other
        earlier[place] += 1
        for kind, lift, size in ((Marker.SPHERE, 1.5, 0.8), (Marker.TEXT_VIEW_FACING, label_lift, 1.0)):
            marker = Marker(header=conversions.header(0, scene.fixed_frame), ns="events", id=len(markers), type=kind)
            marker.text = f"{number}:{event.trigger}"
            position = marker.pose.position
            position.x, position.y, position.z = place[0], place[1], place[2] + lift * unit
            marker.scale.x = marker.scale.y = marker.scale.z = size * unit
            marker.color.r = marker.color.g = marker.color.b = marker.color.a = 1.0
            markers.append(marker)
    return MarkerArray(markers=markers)


@contextlib.contextmanager
def event_markers(node: Node, scene: Scene) -> Iterator[None]:
    """They are repeated, since rviz clears them whenever time goes back, and placed only if someone listens."""
    publisher = node.create_publisher(MarkerArray, own_name(node, MARKERS_TOPIC), conversions.latched())
    done = threading.Event()

    def repeat() -> None:
        markers = None
        while not done.wait(_MARKER_PERIOD):
            if publisher.get_subscription_count():
                markers = markers or _markers(scene)
                publisher.publish(markers)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def rviz2(node: Node, scene: Scene) -> Iterator[subprocess.Popen[bytes]]:
    if not (program := shutil.which("rviz2")):
        raise InputError("rviz2 is not installed; --save-view writes the view for another machine")
    with tempfile.NamedTemporaryFile("w", suffix=".rviz", encoding="utf-8") as view:
        view.write(scene.view(node.resolve_topic_name(own_name(node, MARKERS_TOPIC))))
        view.flush()
        command = [program, "-d", view.name, "--ros-args", "-p", "use_sim_time:=true"]
        with subprocess.Popen(command) as process:
            try:
                yield process
            finally:
                process.terminate()
