"""A vehicle that drives along x at 2 m/s and turns at 0.1 rad/s, with every sensor."""

import math

import numpy as np

from smart_recorder.core.model import Message
from smart_recorder.demo import street
from smart_recorder.offline.process import post_process

from support import samples, segments, sensors
from support.bags import ODOM, write_bag

STATIC_TF = samples.channel("/tf_static", "tf2_msgs/TFMessage", qos=(samples.LATCHED,))
TF, FIX = samples.channel("/tf", STATIC_TF.type), samples.channel("/fix", "sensor_msgs/NavSatFix")
CAMERA, INFO = (
    samples.channel("/front/image_raw", "sensor_msgs/Image"),
    samples.channel("/front/camera_info", "sensor_msgs/CameraInfo"),
)
RADAR = samples.channel("/radar/points", segments.CLOUD.type)


def header(seconds, frame):
    return {"header__stamp": samples.stamp(samples.at(seconds)), "header__frame_id": frame}


def transform(seconds, parent, child, x=0.0, z=0.0, yaw=0.0):
    place = {"transform__translation__x": x, "transform__translation__z": z}
    turn = {"transform__rotation__z": math.sin(yaw / 2), "transform__rotation__w": math.cos(yaw / 2)}
    return samples.new(
        "geometry_msgs/TransformStamped", **header(seconds, parent), child_frame_id=child, **place, **turn
    )


def drive(path, without=()):
    """Sweeps at 0.25 and 0.75 s. `without` names the topics to leave out."""
    mounts = [
        transform(0, "base_link", "lidar", 1, 1.8),
        transform(0, "base_link", "camera"),
        transform(0, "base_link", "radar", yaw=3),
    ]
    messages = [samples.message(STATIC_TF, 0, transforms=mounts)]
    for tick in range(11):
        t = tick / 10
        turn = {"pose__pose__orientation__z": math.sin(t / 20), "pose__pose__orientation__w": math.cos(t / 20)}
        lens = {
            "k": np.array([500, 2, 32, 0, 510, 24, 0, 0, 1.0]),
            "d": np.arange(1, 6) / 10,
            "distortion_model": "plumb_bob",
        }
        messages += [
            samples.message(TF, t, transforms=[transform(t, "map", "base_link", 2 * t, yaw=t / 10)]),
            samples.message(
                ODOM, t, **header(t, "odom"), child_frame_id="base_link", pose__pose__position__x=2 * t, **turn
            ),
            samples.message(FIX, t, **header(t, "gps"), latitude=48 + t, longitude=11 - t, altitude=math.nan),
            samples.message(INFO, t, **header(t, "camera"), **lens),
            Message(
                CAMERA, samples.at(t), samples.image(sensors.colours(tick), "bgr8", **header(t - 0.02, "camera")), 0
            ),
            Message(RADAR, samples.at(t), samples.cloud(samples.wavy_points(3), **header(t, "radar")), 0),
        ]
    for t in (0.25, 0.75):
        messages.append(
            Message(
                segments.CLOUD,
                samples.at(t + 0.1),
                samples.cloud(street.Street().sweep(2 * t), **header(t, "lidar")),
                0,
            )
        )
    return write_bag(path, sorted((m for m in messages if m.channel.topic not in without), key=lambda m: m.time))


def clip_of_a_drive(folder):
    """The one clip of a run that is cut from `drive`. It lasts from 0.2 to 0.9 s."""
    trigger = "type: condition, name: brake, inputs: {fix: /fix}, when: 'fix.latitude > 48.45'"
    (folder / "config.yaml").write_text(f"triggers: [{{{trigger}, backward_time: 0.3, forward_time: 0.4}}]")
    post_process(drive(folder / "drive"), folder / "run", config=folder / "config.yaml", layout="clips")
    (clip,) = (folder / "run/clips").iterdir()
    return clip
