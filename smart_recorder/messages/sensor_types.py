"""Gives the clouds and images of Apollo, Foxglove and Livox the fields of their counterparts in sensor_msgs."""

import base64
from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.model import Channel
from smart_recorder.core.units import SECOND
from smart_recorder.messages.clouds import CLOUD_TYPE
from smart_recorder.messages.pixels import is_pixel_encoding

_RAW, _COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_ROS_ENCODINGS = "cdr", "ros1"
_APOLLO_POINT = {"x": 7, "y": 7, "z": 7, "intensity": 6, "timestamp": 10}
_APOLLO_LAYOUT = np.dtype(list(zip(_APOLLO_POINT, ("<f4", "<f4", "<f4", "<u4", "<u8"), strict=True)))
# Livox's drivers also call the reflectivity `intensity` when they send a PointCloud2.
_LIVOX_POINT = {"x": 7, "y": 7, "z": 7, "intensity": 2, "tag": 2, "line": 2, "offset_time": 6}
_LIVOX_LAYOUT = np.dtype(
    list(zip(_LIVOX_POINT, ("<f4", "<f4", "<f4", "u1", "u1", "u1", "<u4"), strict=True)), align=True
)
_LIVOX_VALUES = attrgetter("x", "y", "z", "reflectivity", "tag", "line", "offset_time")
LIVOX_TYPES = tuple(
    f"livox_{package}/msg/CustomMsg" for package in ("ros_driver", "ros_driver2", "interfaces", "interfaces2")
)
# Foxglove numbers each unsigned type before the signed one, and PointField after it.
_FOXGLOVE_DATATYPES = {1: 2, 2: 1, 3: 4, 4: 3, 5: 6, 6: 5, 7: 7, 8: 8}
_FOXGLOVE_NAMES = "UNKNOWN", "UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32", "FLOAT32", "FLOAT64"
# Clouds that are recognised only so that they can be named.
_UNSUPPORTED = "CompressedPointCloud", "CompressedPointCloud2", "PointCloud"


def _get(content: Any, *paths: str) -> Any:
    """The first of these fields that is set. Protobuf and JSON may leave any field out."""
    for path in paths:
        value = content
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        if value is not None and (isinstance(value, np.ndarray) or value):
            return value
    return None


def _count(content: Any, *paths: str) -> int:
    if (count := int(_get(content, *paths) or 0)) < 0:
        raise ValueError(f"{paths[0]} is negative")
    return count


def _items(content: Any, name: str) -> Any:
    return () if (items := _get(content, name)) is None else items


def _data(content: Any) -> NDArray[np.uint8]:
    data = _items(content, "data")
    data = base64.b64decode(data) if isinstance(data, str) else data
    return np.frombuffer(data, np.uint8) if isinstance(data, bytes) else np.ascontiguousarray(data, np.uint8)


def _header(content: Any) -> SimpleNamespace:
    """A stamp that is missing or cannot be a time is 0, as in ROS."""
    if stamp := _get(content, "timestamp", "header.stamp"):
        time = int(_get(stamp, "sec", "seconds", "secs") or 0) * SECOND
        time += int(_get(stamp, "nanosec", "nanos", "nsec", "nsecs") or 0)
    else:
        seconds = float(_get(content, "measurement_time", "header.timestamp_sec") or 0)
        time = int(seconds) * SECOND + round(seconds % 1 * SECOND) if np.isfinite(seconds) else 0
    sec, nanosec = divmod(time if 0 < time < 1 << 63 else 0, SECOND)
    frame = str(_get(content, "frame_id", "header.frame_id") or "")
    return SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec), frame_id=frame)


def _raw_image(content: Any) -> SimpleNamespace:
    sizes = {name: _count(content, name) for name in ("width", "height", "step", "is_bigendian")}
    encoding = str(_get(content, "encoding") or "")
    return SimpleNamespace(header=_header(content), encoding=encoding, data=_data(content), **sizes)


def _compressed_image(content: Any) -> SimpleNamespace:
    return SimpleNamespace(header=_header(content), format=str(_get(content, "format") or ""), data=_data(content))


def video_fields(content: Any) -> SimpleNamespace:
    """Those of a CompressedImage, and FFmpeg's `flags`, from any type that holds video."""
    name = str(_get(content, "format", "encoding") or "")
    fields = SimpleNamespace(header=_header(content), format=name, data=_data(content), flags=_count(content, "flags"))
    # Dark pixels can look like the start of a stream, but video has fewer bytes than pixels.
    fields.holds_pixels = is_pixel_encoding(name) and 0 < _count(content, "width") * _count(content, "height") <= len(
        fields.data
    )
    return fields


def _field(field: Any, datatype: int) -> SimpleNamespace:
    name, offset, count = str(_get(field, "name") or ""), _count(field, "offset"), _count(field, "count")
    return SimpleNamespace(name=name, offset=offset, datatype=datatype, count=count)


def _ros_cloud(content: Any) -> SimpleNamespace:
    sizes = {name: _count(content, name) for name in ("width", "height", "point_step", "row_step", "is_bigendian")}
    fields = [_field(field, _count(field, "datatype")) for field in _items(content, "fields")]
    return SimpleNamespace(header=_header(content), fields=fields, data=_data(content), **sizes)


def _one_row(content: Any, fields: list[SimpleNamespace], step: int, data: NDArray[np.uint8]) -> SimpleNamespace:
    if len(data) and (not step or len(data) % step):
        raise ValueError(f"its {len(data)} bytes are not whole points of {step} bytes")
    sizes = {"height": 1, "width": len(data) // (step or 1), "point_step": step, "row_step": len(data)}
    return SimpleNamespace(header=_header(content), fields=fields, is_bigendian=False, data=data, **sizes)


def _apollo_cloud(content: Any) -> SimpleNamespace:
    rows = [
        (point.x, point.y, point.z, getattr(point, "intensity", 0), getattr(point, "timestamp", 0))
        for point in _items(content, "point")
    ]
    return _cloud_of_rows(content, rows, _APOLLO_LAYOUT, _APOLLO_POINT)


def _livox_cloud(content: Any) -> SimpleNamespace:
    return _cloud_of_rows(content, list(map(_LIVOX_VALUES, content.points)), _LIVOX_LAYOUT, _LIVOX_POINT)


def _cloud_of_rows(content: Any, rows: list[Any], layout: Any, datatypes: dict[str, int]) -> SimpleNamespace:
    fields = [_field({"name": name, "offset": layout.fields[name][1]}, kind) for name, kind in datatypes.items()]
    points = np.zeros(len(rows), layout)  # so that the padding is defined
    points[:] = np.array(rows, layout)
    return _one_row(content, fields, layout.itemsize, points.view(np.uint8))


def _foxglove_cloud(content: Any) -> SimpleNamespace:
    fields = []
    for field in _items(content, "fields"):
        kind = _get(field, "type") or 0
        number = _FOXGLOVE_NAMES.index(kind) if kind in _FOXGLOVE_NAMES else int(kind)
        fields.append(_field(field, _FOXGLOVE_DATATYPES.get(number, 0)))
    cloud = _one_row(content, fields, _count(content, "point_stride"), _data(content))
    position = np.array([_get(content, f"pose.position.{axis}") or 0 for axis in "xyz"], float)
    rotation = np.array([_get(content, f"pose.orientation.{axis}") or 0 for axis in "xyzw"], float)
    if not np.isfinite([*position, *rotation]).all():
        raise ValueError("its pose is not finite")
    cloud.origin = SimpleNamespace(position=position, rotation=rotation / (np.linalg.norm(rotation) or 1))
    return cloud


_COUNTERPARTS: dict[str, tuple[str, Callable[[Any], SimpleNamespace]]] = {
    CLOUD_TYPE: (CLOUD_TYPE, _ros_cloud),
    _RAW: (_RAW, _raw_image),
    _COMPRESSED: (_COMPRESSED, _compressed_image),
    "apollo.drivers.PointCloud": (CLOUD_TYPE, _apollo_cloud),
    "apollo.drivers.Image": (_RAW, _raw_image),
    "apollo.drivers.CompressedImage": (_COMPRESSED, _compressed_image),
    **dict.fromkeys(LIVOX_TYPES, (CLOUD_TYPE, _livox_cloud)),
    "foxglove.PointCloud": (CLOUD_TYPE, _foxglove_cloud),
    "foxglove.RawImage": (_RAW, _raw_image),
    "foxglove.CompressedImage": (_COMPRESSED, _compressed_image),
    "foxglove_msgs/msg/PointCloud": (CLOUD_TYPE, _foxglove_cloud),
    "foxglove_msgs/msg/RawImage": (_RAW, _raw_image),
    "foxglove_msgs/msg/CompressedImage": (_COMPRESSED, _compressed_image),
}


def ros_type(channel: Channel) -> str:
    """The ROS type whose fields `as_ros` gives this channel's messages. Empty if there is none."""
    name = channel.canonical_type
    if name in _COUNTERPARTS:
        return _COUNTERPARTS[name][0]
    return name if channel.serialization in _ROS_ENCODINGS else ""


def is_unsupported(channel: Channel) -> bool:
    """Whether it holds clouds of a type that we cannot show."""
    name = channel.canonical_type
    return name not in _COUNTERPARTS and name.replace(".", "/").rpartition("/")[2] in _UNSUPPORTED


def as_ros(channel: Channel, content: Any) -> Any:
    """Raises ValueError if the decoded message lacks what its type's name promises."""
    name = channel.canonical_type
    if name not in _COUNTERPARTS or (_COUNTERPARTS[name][0] == name and channel.serialization in _ROS_ENCODINGS):
        return content
    try:
        return _COUNTERPARTS[name][1](content)
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"not a valid {name}: {error}") from None
