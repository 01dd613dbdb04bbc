"""A street of boxes, and a lidar and a camera that cast rays into it. Both sit at MOUNT_HEIGHT and face along x."""

import numpy as np
from numpy.typing import NDArray

from smart_recorder.demo.drive import BUMP_TIME, FRONT, state_at

Floats = NDArray[np.float32]

MOUNT_HEIGHT = 1.8
BEAMS, COLUMNS = 32, 1024
WIDTH, HEIGHT, FOCAL_LENGTH = 320, 180, 220.0
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("intensity", "<f4"), ("ring", "<u2"), ("time", "<f4")])

_MAX_RANGE, _RANGE_STEP, _RANGE_NOISE = 80.0, 0.004, 0.01
_SKY, _ROAD, _PAINT, _GRASS = (150, 195, 235), (85, 85, 90), (235, 235, 225), (95, 135, 80)


class Street:
    def __init__(self) -> None:
        self._random = np.random.default_rng(7)
        crate = state_at(BUMP_TIME).position + FRONT
        boxes: list[tuple[tuple[float, ...], ...]] = [((crate, -0.8, 0), (crate + 1.2, 0.8, 1.3), (200, 130, 40))]
        for x in range(-30, 190, 22):
            for side in (-1, 1):
                near, length, height = self._random.uniform((9, 12, 5), (13, 19, 12))
                low, high = sorted((side * near, side * (near + 8)))
                boxes.append(((x, low, 0), (x + length, high, height), tuple(self._random.integers(120, 220, 3))))
            car = x + self._random.uniform(0, 12)
            boxes.append(((car, -5.6, 0.2), (car + 4.3, -3.8, 1.5), tuple(self._random.integers(30, 230, 3))))
        self._lows, self._highs, self._colours = (np.array(column, np.float32) for column in zip(*boxes, strict=True))

        elevation, azimuth = np.meshgrid(
            np.radians(np.linspace(-24, 10, BEAMS)), -2 * np.pi / COLUMNS * np.arange(COLUMNS)
        )
        beams = np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)
        self._beams = np.stack(beams).reshape(3, -1).astype(np.float32)
        right, down = np.meshgrid(np.arange(WIDTH) - (WIDTH - 1) / 2, np.arange(HEIGHT) - (HEIGHT - 1) / 2)
        pixels = np.stack((np.full_like(right, FOCAL_LENGTH), -right, -down)).reshape(3, -1)
        self._pixels = (pixels / np.linalg.norm(pixels, axis=0)).astype(np.float32)

    def sweep(self, position: float) -> NDArray[np.void]:
        distance, colour = self._cast(position, self._beams, behind=50)
        hit = np.flatnonzero(distance < _MAX_RANGE)
        measured = np.round(self._random.normal(distance[hit], _RANGE_NOISE) / _RANGE_STEP) * _RANGE_STEP
        points = np.empty(len(hit), POINT)
        points["x"], points["y"], points["z"] = self._beams[:, hit] * measured
        points["intensity"] = np.round(colour[hit, 0] / 2 + self._random.normal(0, 1, len(hit)))
        points["ring"], points["time"] = hit % BEAMS, hit // BEAMS * (0.1 / COLUMNS)
        return points

    def picture(self, position: float) -> NDArray[np.uint8]:
        _, colour = self._cast(position, self._pixels, behind=0)
        grain = self._random.integers(0, 4, (len(colour), 1))
        picture: NDArray[np.uint8] = (colour + grain).astype(np.uint8).reshape(HEIGHT, WIDTH, 3)
        return picture

    def _cast(self, position: float, rays: Floats, *, behind: float) -> tuple[Floats, Floats]:
        """The distance and colour of what each ray hits. Boxes over `behind` metres behind the sensor are skipped."""
        origin = np.array([position, 0, MOUNT_HEIGHT], np.float32)
        inverse = 1 / np.where(rays == 0, np.float32(1e-9), rays)
        distance = np.where(rays[2] < 0, -MOUNT_HEIGHT * inverse[2], np.float32(1e6))
        x, y = position + distance * rays[0], np.abs(distance * rays[1] - 1.8)
        surface = np.select([rays[2] >= 0, y > 7.5, (y < 0.1) & (x % 6 < 3)], [0, 3, 2], 1)
        colour = np.array([_SKY, _ROAD, _PAINT, _GRASS], np.float32)[surface]
        for low, high, paint in zip(self._lows - origin, self._highs - origin, self._colours, strict=True):
            if high[0] > -behind and low[0] < _MAX_RANGE:
                first, second = low[:, None] * inverse, high[:, None] * inverse
                entries = np.minimum(first, second)
                entry = entries.max(axis=0)
                hit = np.flatnonzero(
                    (entry > 0) & (entry < distance) & (entry <= np.maximum(first, second).min(axis=0))
                )
                distance[hit] = entry[hit]
                colour[hit] = paint * np.array([0.9, 0.7, 1.0])[entries[:, hit].argmax(axis=0), None]
        return distance, colour
