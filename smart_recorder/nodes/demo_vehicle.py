"""Publishes the simulated vehicle's sensors, in real time."""

import array
import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from geometry_msgs.msg import Quaternion, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, Imu, PointCloud2, PointField

from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import CHASSIS_TOPIC
from smart_recorder.core.units import SECOND
from smart_recorder.demo import drive, street
from smart_recorder.msg import Chassis
from smart_recorder.nodes import conversions
from smart_recorder.nodes.context import own_name, ros_node
from smart_recorder.nodes.definitions import message_class

_TICKS_A_SECOND = 100
_TIMEOUT = 30.0


def _transform(now: int, parent: str, child: str, x: float, z: float) -> TransformStamped:
    transform = TransformStamped(header=conversions.header(now, parent), child_frame_id=child)
    transform.transform.translation.x, transform.transform.translation.z = x, z
    return transform


class _Vehicle:
    def __init__(self, node: Node) -> None:
        self._street = street.Street()
        # Each topic's type, period in ticks, and source.
        self._topics: dict[str, tuple[Any, int, Callable[[int, drive.State], Any]]] = {
            "/imu": (Imu, 1, self._imu),
            "/odom": (Odometry, 4, self._odometry),
            CHASSIS_TOPIC: (Chassis, 2, self._chassis),
            "/points": (PointCloud2, 10, self._cloud),
            "/camera/image_raw": (Image, 20, self._image),
            "/camera/camera_info": (CameraInfo, 20, self._camera_info),
        }
        with contextlib.suppress(ImportError):  # the ROS wheels have no tf2_msgs
            self._add_transforms(node, message_class("tf2_msgs/msg/TFMessage"))
        self._publishers = {
            topic: node.create_publisher(kind, own_name(node, topic), 50)
            for topic, (kind, _, _) in self._topics.items()
        }

    @property
    def is_subscribed(self) -> bool:
        """By the recorder, and on the watched topics by the triggers too."""
        watched = "/odom", CHASSIS_TOPIC
        return all(p.get_subscription_count() >= 1 + (topic in watched) for topic, p in self._publishers.items())

    def tick(self, number: int, now: int) -> None:
        state = drive.state_at(number / _TICKS_A_SECOND)
        for topic, (_, period, source) in self._topics.items():
            if number % period == 0:
                self._publishers[topic].publish(source(now, state))

    def _add_transforms(self, node: Node, kind: Any) -> None:
        lidar, camera = (
            _transform(time.time_ns(), "base_link", f, 0.0, street.MOUNT_HEIGHT) for f in ("lidar", "camera")
        )
        camera.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)  # an optical frame looks along z
        node.create_publisher(kind, own_name(node, "/tf_static"), conversions.latched()).publish(
            kind(transforms=[lidar, camera])
        )
        self._topics["/tf"] = (
            kind,
            4,
            lambda now, s: kind(transforms=[_transform(now, "odom", "base_link", s.position, 0.0)]),
        )

    def _imu(self, now: int, state: drive.State) -> Imu:
        imu = Imu(header=conversions.header(now, "base_link"))
        imu.linear_acceleration.x, imu.linear_acceleration.z = state.acceleration, 9.81
        return imu

    def _odometry(self, now: int, state: drive.State) -> Odometry:
        odometry = Odometry(header=conversions.header(now, "odom"), child_frame_id="base_link")
        odometry.pose.pose.position.x, odometry.twist.twist.linear.x = state.position, state.speed
        return odometry

    def _chassis(self, now: int, state: drive.State) -> Any:
        return Chassis(
            header=conversions.header(now, "base_link"),
            driving_mode=Chassis.COMPLETE_AUTO_DRIVE,
            speed_mps=state.speed,
            front_bumper=Chassis.BUMPER_PRESSED if state.bumper_pressed else Chassis.BUMPER_NORMAL,
            back_bumper=Chassis.BUMPER_NORMAL,
        )

    def _cloud(self, now: int, state: drive.State) -> PointCloud2:
        points = self._street.sweep(state.position)
        fields = [
            PointField(
                name=name, offset=offset, count=1, datatype=PointField.FLOAT32 if kind == "f4" else PointField.UINT16
            )
            for name, (kind, offset, *_) in (street.POINT.fields or {}).items()
        ]
        return PointCloud2(
            header=conversions.header(now, "lidar"),
            height=1,
            width=len(points),
            fields=fields,
            point_step=points.itemsize,
            row_step=points.nbytes,
            data=array.array("B", points.tobytes()),
            is_dense=True,
        )

    def _image(self, now: int, state: drive.State) -> Image:
        pixels = array.array("B", self._street.picture(state.position).tobytes())
        size = {"height": street.HEIGHT, "width": street.WIDTH, "step": 3 * street.WIDTH}
        return Image(header=conversions.header(now, "camera"), encoding="rgb8", data=pixels, **size)

    def _camera_info(self, now: int, _: drive.State) -> CameraInfo:
        focal, x, y = street.FOCAL_LENGTH, (street.WIDTH - 1) / 2, (street.HEIGHT - 1) / 2
        return CameraInfo(
            header=conversions.header(now, "camera"),
            height=street.HEIGHT,
            width=street.WIDTH,
            distortion_model="plumb_bob",
            d=[0.0] * 5,
            k=[focal, 0.0, x, 0.0, focal, y, 0.0, 0.0, 1.0],
            r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
            p=[focal, 0.0, x, 0.0, 0.0, focal, y, 0.0, 0.0, 0.0, 1.0, 0.0],
        )


def run(ros_arguments: Sequence[str], should_stop: Callable[[], bool]) -> int:
    with ros_node("demo_vehicle", ros_arguments) as (node, _):
        vehicle = _Vehicle(node)
        deadline = time.monotonic() + _TIMEOUT
        while not vehicle.is_subscribed and not should_stop():
            if time.monotonic() > deadline:
                raise InputError(f"no recorder subscribed to the simulated vehicle in {_TIMEOUT:g} s")
            time.sleep(0.05)
        start, start_time = time.monotonic(), time.time_ns()
        for number in range(round(drive.DURATION * _TICKS_A_SECOND)):
            if should_stop():
                break
            time.sleep(max(0.0, start + number / _TICKS_A_SECOND - time.monotonic()))
            vehicle.tick(number, start_time + number * SECOND // _TICKS_A_SECOND)
    return 0
