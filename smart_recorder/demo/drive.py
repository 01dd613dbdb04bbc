"""A short drive: cruise, a hard brake, a slow approach and a bump into a crate."""

from typing import NamedTuple

import numpy as np

DURATION = 20.0
BUMP_TIME = 16.0
FRONT = 2.0  # metres from the sensors to the front bumper

_TIMES = np.array([0.0, 6.0, 7.5, 9.0, 12.0, BUMP_TIME, BUMP_TIME + 0.1, DURATION])
_SPEEDS = np.array([12.0, 12.0, 1.0, 1.0, 2.0, 1.5, 0.0, 0.0])


class State(NamedTuple):
    position: float
    speed: float
    acceleration: float
    bumper_pressed: bool


def state_at(time: float) -> State:
    times = np.append(_TIMES[time > _TIMES], time)
    speeds = np.interp(times, _TIMES, _SPEEDS)
    position = float(np.sum(np.diff(times) * (speeds[1:] + speeds[:-1]) / 2))
    acceleration = float(np.interp(time + 0.01, _TIMES, _SPEEDS) - speeds[-1]) / 0.01
    return State(position, float(speeds[-1]), acceleration, BUMP_TIME <= time < BUMP_TIME + 1)
