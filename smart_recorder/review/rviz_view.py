"""An rviz view made for one recording."""

from typing import Any

import yaml

from smart_recorder.bags.clouds import CLOUD_TYPE
from smart_recorder.review.context import decoded
from smart_recorder.review.playback import Programme
from smart_recorder.review.poses import Poses
from smart_recorder.words import BEST_EFFORT, NAMESPACE, Channel, Event, absolute_topic

MARKERS_TOPIC = f"{NAMESPACE}/event_markers"

_PLUGINS = "rviz_default_plugins"
_POINTS = {"Style": "Points", "Size (Pixels)": 2, "Color Transformer": "AxisColor", "Axis": "Z"}
_DISPLAYS: dict[str, tuple[str, dict[str, Any]]] = {
    CLOUD_TYPE: ("PointCloud2", _POINTS),
    "sensor_msgs/msg/LaserScan": ("LaserScan", _POINTS),
    "sensor_msgs/msg/Image": ("Image", {}),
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


class Scene:
    def __init__(self, programme: Programme) -> None:
        self._programme, self._poses = programme, Poses(programme.source)
        self._shown: dict[str, Channel] = {c.topic: c for c in programme.channels if c.type in _DISPLAYS}
        sensors = sorted(self._shown, key=lambda t: ("radar" in t, list(_DISPLAYS).index(self._shown[t].type), t))
        firsts = (next(decoded(programme.source, topic), None) for topic in sensors)
        self.vehicle_frame = next(
            (first[1].header.frame_id for first in firsts if first), [*self._poses.frames, "map"][0]
        )
        # rviz knows only what TF says, so without /tf it cannot follow odometry.
        self._has_tf = any(channel.topic.endswith("/tf") for channel in programme.channels)
        mount = self._poses.mount(self.vehicle_frame)
        self.fixed_frame = (
            self._poses.chain(self.vehicle_frame)[-1] if self._has_tf else mount.frame if mount else self.vehicle_frame
        )

    def event_places(self) -> list[tuple[Event, tuple[float, ...]]]:
        """In the fixed frame. Where that moves with the vehicle, they are all at its origin."""
        poses = (
            (e, self._poses.in_world(self.vehicle_frame, e.time) if self._has_tf else None)
            for e in self._programme.events
        )
        return [(event, pose.position if pose else (0.0, 0.0, 0.0)) for event, pose in poses]

    def view(self) -> str:
        displays = [_display("Grid", "Grid", **{"Plane Cell Count": 100}), _display("TF", "TF")]
        for name, channel in self._shown.items():
            kind, properties = _DISPLAYS[channel.type]
            best_effort = bool(channel.qos) and all(offer.reliability == BEST_EFFORT for offer in channel.qos)
            topic = _topic(name, best_effort=best_effort, latched=channel.latched_publishers > 0)
            displays.append(_display(kind, name.replace("/", " ").strip(), Topic=topic, **properties))
        displays.append(_display("MarkerArray", "Events", Topic=_topic(MARKERS_TOPIC, latched=True)))
        camera = {
            "Class": f"{_PLUGINS}/Orbit",
            "Target Frame": self.vehicle_frame,
            "Distance": 35,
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
