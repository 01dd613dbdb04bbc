"""Clouds and images that break every rule."""

import numpy as np

from support import samples, segments, sensors

SPECIAL = np.array([0x7FC00001, 0xFFA00123, 0x7F800000, 0xFF800000, 0x80000000, 1, 0x7F7FFFFF], "<u4")
NAMES = ["x", "y", "z", "ring", "intensity", "azimuth", "elevation", "distance", "rgb", ""]


def _damaged_sensor(random):
    make = random.choice(
        [lambda s: sensors.spinning(s, 8, 128), lambda s: sensors.polar(s, 8, 128), sensors.depth_cloud]
    )
    cloud = samples.STORE.deserialize_cdr(make(int(random.integers(99))), segments.CLOUD.type)
    data = cloud.data.copy()
    words = data[: len(data) // 4 * 4].view("<u4")
    hit = random.integers(0, len(words), int(len(words) * random.choice([0.001, 0.02, 0.5])))
    words[hit] = random.choice(SPECIAL, len(hit)) if random.random() < 0.7 else random.integers(0, 2**32, len(hit))
    rows = data.reshape(cloud.height, -1)
    if random.random() < 0.5:
        rows = np.hstack((rows, random.integers(0, 256, (cloud.height, random.integers(1, 9)), np.uint8)))
    keep = {key: getattr(cloud, key) for key in ("height", "width", "fields", "point_step")}
    row_step, big_endian = int(random.choice([0, rows.shape[1], rows.shape[1]])), random.random() < 0.1
    return samples.cdr(segments.CLOUD.type, **keep, data=rows.ravel(), row_step=row_step, is_bigendian=big_endian)


def _lying_cloud(random):
    step, count = int(random.choice([0, 1, 7, 16, 33, 300])), int(random.choice([0, 1, 600, 900]))
    fields = [
        samples.new(
            "sensor_msgs/PointField",
            name=name,
            offset=int(random.choice([4 * number, random.integers(40), 2**32 - 1], p=[0.7, 0.25, 0.05])),
            datatype=int(random.choice([7, 8, 4, random.integers(12)])),
            count=int(random.choice([1, 0, 3, 2**32 - 1], p=[0.7, 0.1, 0.15, 0.05])),
        )
        for number, name in enumerate(NAMES[: random.integers(len(NAMES) + 1)])
    ]
    data = random.integers(0, random.choice([1, 2, 256]), step * count + random.integers(3), np.uint8)
    height = int(random.choice([0, 1, 3, 2**31]))
    shape = {"height": height, "width": int(random.choice([count // max(1, height), 0, 2**32 - 1])), "point_step": step}
    return samples.cdr(
        segments.CLOUD.type,
        random.random() < 0.8,
        fields=fields,
        data=data,
        row_step=int(random.choice([0, 5])),
        **shape,
    )


def _image(random):
    encoding = str(
        random.choice(["rgb8", "bgra16", "mono8", "16UC1", "32FC1", "64FC3", "bayer_rggb8", "yuv422", "", "8UC9"])
    )
    pixels = random.integers(
        0, random.choice([2, 256]), (int(random.choice([1, 24])), 40 * int(random.integers(1, 25))), np.uint8
    )
    return samples.image(
        pixels, encoding, width=int(random.choice([40, 39, 0])), is_bigendian=int(random.random() < 0.2)
    )


def odd_message(random):
    """A channel and a payload."""
    make = random.choice([_damaged_sensor, _damaged_sensor, _lying_cloud, _lying_cloud, _image])
    data = make(random)
    if random.random() < 0.1:
        data = random.choice(
            [lambda: data[: random.integers(len(data))], lambda: random.bytes(20_000), lambda: data + b"more"]
        )()
    return segments.IMAGE if make is _image else segments.CLOUD, data
