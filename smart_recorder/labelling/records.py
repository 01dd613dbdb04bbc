"""What a frame holds. None stands for what the recording lacks."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.sources.poses import Pose


class GpsPose(NamedTuple):
    latitude: float
    longitude: float
    altitude: float | None


class RadarPoint(NamedTuple):
    """A point in the radar's own coordinate frame. `side` is front or rear."""

    topic: str
    side: str | None
    x: float
    y: float
    z: float


@dataclass(frozen=True)
class CameraImage:
    """`message` is the decoded Image or CompressedImage."""

    channel: str
    time: int
    pose: Pose | None
    message: Any
    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    skew: float | None = None
    k1: float | None = None
    k2: float | None = None
    k3: float | None = None
    p1: float | None = None
    p2: float | None = None
    distortion_model: str | None = None
    distortion: list[float] | None = None


@dataclass(frozen=True)
class Frame:
    """`points` has x, y, z, intensity and is_ground, in the lidar's frame. The last two are NaN where unknown."""

    time: int
    sequence: int
    device_pose: Pose | None
    gps_pose: GpsPose | None
    points: NDArray[np.void]
    radar_points: list[RadarPoint] | None
    images: list[CameraImage] | None
