"""Point clouds as numpy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.errors import InputError

CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"

_FORMATS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}


def cloud_points(cloud: Any) -> NDArray[np.void]:
    """The points of a decoded cloud as a flat structured array, in row order."""
    order = ">" if cloud.is_bigendian else "<"
    try:
        layout = {
            "names": [field.name for field in cloud.fields],
            "formats": [(order + _FORMATS[f.datatype], (f.count,) if f.count > 1 else ()) for f in cloud.fields],
            "offsets": [field.offset for field in cloud.fields],
            "itemsize": cloud.point_step,
        }
        dtype = np.dtype(layout)  # type: ignore[call-overload]
        if not cloud.height * cloud.width:
            return np.zeros(0, dtype)
        row_step = max(cloud.row_step, cloud.width * cloud.point_step)  # some drivers leave it 0
        rows: NDArray[np.void] = np.ndarray(
            (cloud.height, cloud.width), dtype, cloud.data, 0, (row_step, cloud.point_step)
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"a cloud's layout does not fit its data: {error}") from None
    return rows.reshape(-1)


def finite_points(cloud: Any) -> NDArray[np.void]:
    """The cloud's points, without the NaN or infinite ones that mean that a beam hit nothing."""
    points = cloud_points(cloud)
    if not {"x", "y", "z"} <= set(names := points.dtype.names or ()):
        raise InputError(f"the cloud has no x, y and z; it has {', '.join(names)}")
    finite: NDArray[np.void] = points[np.isfinite(points["x"] + points["y"] + points["z"])]
    return finite
