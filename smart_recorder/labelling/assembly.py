"""Builds a frame from each lidar sweep and what the other sensors saw at that time."""

import logging
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.topics import absolute_topic
from smart_recorder.labelling.records import CameraImage, Frame, RadarPoint
from smart_recorder.labelling.sensors import Series, gps_pose, info_topic, intrinsics, radar_positions
from smart_recorder.messages.clouds import CLOUD_TYPE, finite_points
from smart_recorder.messages.images import IMAGE_TYPES
from smart_recorder.sources import open_source
from smart_recorder.sources.poses import Poses, stamp_of
from smart_recorder.sources.reader import decode

log = logging.getLogger(__name__)

_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "is_ground")])
_RADAR_TYPES = "radar_msgs/msg/RadarScan", "radar_msgs/msg/RadarTracks"
_LOWEST_MOUNT = 0.1  # metres; a lower value is not taken as the lidar's height above the ground


def frames(path: str | os.PathLike[str], *, lidar: str | None = None) -> Iterator[Frame]:
    """A frame for each sweep of the topic `lidar`. Each thing that the recording lacks is logged once as a warning."""
    source = open_source(Path(path))
    yield from Assembler(source, lidar).frames()
    if source.damage:
        raise DamageError("; ".join(source.damage))


class Assembler:
    def __init__(self, source: Storage, lidar: str | None) -> None:
        def topics(*types: str) -> list[str]:
            return sorted({absolute_topic(c.topic) for c, count in source.counts.items() if count and c.type in types})

        radar_clouds = [topic for topic in topics(CLOUD_TYPE) if "radar" in topic.lower()]
        lidars = [topic for topic in topics(CLOUD_TYPE) if topic not in radar_clouds]
        if not lidars:
            raise InputError(f"{source.path} has no point clouds")
        if absolute_topic(lidar) not in lidars if lidar else len(lidars) > 1:
            raise InputError(f"pick one lidar with --lidar; {source.path} has {', '.join(lidars)}")
        self._source, self._lidar, self._poses = source, lidar or lidars[0], Poses(source)
        self._fixes = [Series(source, topic) for topic in topics("sensor_msgs/msg/NavSatFix")[:1]]
        self._radars = [Series(source, topic) for topic in (*topics(*_RADAR_TYPES), *radar_clouds)]
        infos = {topic: Series(source, topic) for topic in topics("sensor_msgs/msg/CameraInfo")}
        self._cameras = [(Series(source, t), infos.get(info_topic(t, list(infos)) or "")) for t in topics(*IMAGE_TYPES)]
        self._segmenter: Any = None
        self._warned: set[str] = set()

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("warning: %s", text)

    def frames(self) -> Iterator[Frame]:
        sweeps = self._source.messages(selecting(self._source.channels_matching((self._lidar,))))
        for sequence, sweep in enumerate(sweeps):
            time = sweep.time
            try:
                cloud = decode(sweep)
                points = self._points(cloud)
            except InputError as error:
                self._source.damage.append(f"sweep {sequence} of {self._lidar}, at {time}, is left out: {error}")
                continue
            stamp = stamp_of(cloud, time)
            parts = {
                "pose from TF or odometry": self._poses.in_world(cloud.header.frame_id, stamp),
                "GPS fix": next((gps_pose(fixes, stamp) for fixes in self._fixes), None),
                "radar": self._radar_points(stamp),
                "camera image": list(self._images(stamp)) or None,
            }
            for name in (name for name, part in parts.items() if part is None):
                self.warn(f"some or all sweeps have no {name}, which is null there")
            found: Any = list(parts.values())
            yield Frame(stamp, sequence, found[0], found[1], points, found[2], found[3])

    def _points(self, cloud: Any) -> NDArray[np.void]:
        stored = finite_points(cloud)
        names = stored.dtype.names or ()
        points = np.full(len(stored), math.nan, _POINT)
        for name in set(names) & {"x", "y", "z", "intensity"}:
            points[name] = stored[name]
        if "intensity" not in names:
            self.warn("the clouds have no intensity, which is NaN")
        if segmenter := self._ground_segmenter(cloud.header.frame_id):
            segmenter.estimateGround(
                np.column_stack([np.nan_to_num(points[name]) for name in ("x", "y", "z", "intensity")])
            )
            points["is_ground"] = 0
            points["is_ground"][segmenter.getGroundIndices()] = 1
        return points

    def _ground_segmenter(self, frame: str) -> Any:
        if self._segmenter is None:
            try:
                import pypatchworkpp
            except ImportError:
                self.warn("is_ground is NaN without Patchwork++: pip install pypatchworkpp")
                return None
            settings, mount = pypatchworkpp.Parameters(), self._poses.mount(frame)
            settings.enable_RNR = False  # its noise filter assumes one vendor's scale of intensity
            if mount and mount.position[2] > _LOWEST_MOUNT:  # Patchwork++ refines this first guess
                settings.sensor_height = mount.position[2]
            self._segmenter = pypatchworkpp.patchworkpp(settings)
        return self._segmenter

    def _radar_points(self, stamp: int) -> list[RadarPoint] | None:
        scans = [(radar.topic, found[1]) for radar in self._radars if (found := radar.nearest(stamp))]
        points = []
        for topic, scan in scans:
            mount = self._poses.mount(scan.header.frame_id)
            named = next((side for side in ("front", "rear") if side in topic.lower()), None)
            if not (side := ("front" if abs(mount.heading) <= math.pi / 2 else "rear") if mount else named):
                self.warn(f"neither TF nor its name says whether {topic} faces front or rear")
            points += [RadarPoint(topic, side, *place) for place in radar_positions(scan) if math.isfinite(sum(place))]
        return points if scans else None

    def _images(self, stamp: int) -> Iterator[CameraImage]:
        for camera, infos in self._cameras:
            if found := camera.nearest(stamp):
                time, image = found
                info = infos.nearest(time, math.inf) if infos else None
                if not (lens := intrinsics(info[1]) if info else {}):
                    self.warn(f"{camera.topic} has no calibrated CameraInfo, so its intrinsics are null")
                if not (pose := self._poses.in_world(image.header.frame_id, time)):
                    self.warn(f"some images of {camera.topic} have no pose, which is null there")
                yield CameraImage(camera.topic, time, pose, image, **lens)
