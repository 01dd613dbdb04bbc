"""An rviz view made for one recording."""

import contextlib
import logging
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from smart_recorder.clips.positions import TF_TYPE
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import BEST_EFFORT
from smart_recorder.core.topics import NAMESPACE, absolute_topic
from smart_recorder.core.units import nanoseconds
from smart_recorder.messages.clouds import CLOUD_TYPE, finite_points
from smart_recorder.playback.playlist import Playlist
from smart_recorder.sources.poses import Poses
from smart_recorder.sources.sensors import readable, sensor_messages

log = logging.getLogger(__name__)

MARKERS_TOPIC = f"{NAMESPACE}/event_markers"

_COMPRESSED, _IMAGE_PLUG_IN = "sensor_msgs/msg/CompressedImage", "compressed_image_transport"
_MIN_REACH, _MAX_REACH = 3.0, 40.0
_TIME_SHIFTS = 0, -0.1, 0.1, -1, 1  # seconds to try around an event, which can lie just past the last transform
_PLUGINS = "rviz_default_plugins"
_POINTS = {"Style": "Points", "Size (Pixels)": 2, "Color Transformer": "AxisColor", "Axis": "Z"}
_DISPLAYS: dict[str, tuple[str, dict[str, Any]]] = {
    CLOUD_TYPE: ("PointCloud2", _POINTS),
    "sensor_msgs/msg/LaserScan": ("LaserScan", _POINTS),
    "sensor_msgs/msg/Image": ("Image", {}),
    _COMPRESSED: ("Image", {}),
}


def _topic(name: str, *, best_effort: bool = False, latched: bool = False) -> dict[str, Any]:
    return {
        "Value": absolute_topic(name),
        "Depth": 5,
        "History Policy": "Keep Last",
        "Reliability Policy": "Best Effort" if best_effort else "Reliable",
        "Durability Policy": "Transient Local" if latched else "Volatile",
    }


def _display(kind: str, name: str, **properties: Any) -> dict[str, Any]:
    return {"Class": f"{_PLUGINS}/{kind}", "Name": name, "Enabled": True, "Value": True, **properties}


def _has_image_plug_in() -> bool:
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    return any(Path(prefix, "share", _IMAGE_PLUG_IN).is_dir() for prefix in prefixes)


class Scene:
    """What rviz needs to know about a recording. Each fact is read from the recording when it is first needed."""

    def __init__(self, playlist: Playlist) -> None:
        self._playlist, self.events = playlist, playlist.events
        shown = (c for c in playlist.channels if c.canonical_type in _DISPLAYS and c not in playlist.video.channels)
        self._sensors = {channel.topic: channel for channel in shown}

    @cached_property
    def _poses(self) -> Poses:
        """The poses from the TF topics that are played. Odometry is left out, because rviz cannot follow it."""
        return Poses(self._playlist.source, [c for c in self._playlist.channels if c.canonical_type == TF_TYPE])

    @cached_property
    def _first_sensor_message(self) -> Any:
        """The first message of the main sensor. Clouds are preferred to scans and images, and radars come last."""
        topics = sorted(
            self._sensors, key=lambda t: ("radar" in t, list(_DISPLAYS).index(self._sensors[t].canonical_type), t)
        )
        recorded = {clouds.topic: sweeps.topic for sweeps, clouds in self._playlist.clouds.channels.items()}
        names = (absolute_topic(recorded.get(topic, topic)) for topic in topics)
        messages = (m for name in names for m in sensor_messages(self._playlist.source, name, tuple(_DISPLAYS)))
        return next((content for _, content in readable(messages, log.debug)), None)

    @cached_property
    def _vehicle_frame(self) -> str:
        sensor = self._first_sensor_message.header.frame_id.lstrip("/") if self._first_sensor_message else ""
        frame = sensor or [*self._poses.frames, "map"][0]
        return mount.frame if (mount := self._poses.mount(frame)) else frame

    @property
    def fixed_frame(self) -> str:
        return self._poses.chain(self._vehicle_frame)[-1]

    @cached_property
    def reach(self) -> float:
        """How far the main sensor sees, in metres. It scales the view to a room or to a street."""
        ranges = np.array(getattr(self._first_sensor_message, "ranges", ()), float)
        with contextlib.suppress(AttributeError, InputError):
            points = finite_points(self._first_sensor_message)
            ranges = np.linalg.norm([points[axis] for axis in "xyz"], axis=0)
        ranges = ranges[(ranges > 0) & (ranges < np.inf)]
        return float(np.clip(np.quantile(ranges, 0.9), _MIN_REACH, _MAX_REACH)) if len(ranges) else _MAX_REACH / 2

    def place_at(self, time: int) -> tuple[float, ...] | None:
        """Where the vehicle was in the fixed frame. None if TF says nothing near that time."""
        if self.fixed_frame == self._vehicle_frame:
            return 0.0, 0.0, 0.0
        poses = (self._poses.in_world(self._vehicle_frame, time + nanoseconds(shift)) for shift in _TIME_SHIFTS)
        return next((pose.position for pose in poses if pose), None)

    def view(self, markers_topic: str = MARKERS_TOPIC) -> str:
        grid = {"Reference Frame": self._vehicle_frame, "Plane Cell Count": 20, "Alpha": 0.25}
        displays = [_display("Grid", "Grid", **grid), _display("TF", "TF")]
        for name, channel in self._sensors.items():
            # rviz picks the decoder by the topic's name, and gives up the whole view if that is not installed.
            if channel.canonical_type == _COMPRESSED and not (name.endswith("/compressed") and _has_image_plug_in()):
                log.warning("%s is not shown: rviz needs %s, and a name that ends in /compressed", name, _IMAGE_PLUG_IN)
                continue
            kind, properties = _DISPLAYS[channel.canonical_type]
            best_effort = bool(channel.qos) and all(offer.reliability == BEST_EFFORT for offer in channel.qos)
            topic = _topic(name, best_effort=best_effort, latched=channel.latched_publishers > 0)
            displays.append(_display(kind, name.replace("/", " ").strip(), Topic=topic, **properties))
        displays.append(_display("MarkerArray", "Events", Topic=_topic(markers_topic, latched=True)))
        camera = {
            "Class": f"{_PLUGINS}/Orbit",
            "Target Frame": self._vehicle_frame,
            "Distance": round(1.5 * self.reach, 1),
            "Pitch": 0.6,
            "Yaw": 3.14,
        }
        manager = {
            "Class": "",
            "Name": "root",
            "Enabled": True,
            "Value": True,
            "Global Options": {"Fixed Frame": self.fixed_frame, "Frame Rate": 30},
            "Displays": displays,
            "Tools": [{"Class": f"{_PLUGINS}/MoveCamera"}, {"Class": f"{_PLUGINS}/Measure"}],
            "Views": {"Current": camera},
        }
        return yaml.safe_dump(
            {"Panels": [{"Class": "rviz_common/Displays", "Name": "Displays"}], "Visualization Manager": manager}
        )
