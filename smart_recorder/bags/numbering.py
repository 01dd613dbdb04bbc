"""Turns the channel ids of a file into the numbers that its batches use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.model import Channel

_TABLE_SIZE = 1 << 12


class Numbering:
    def __init__(self, channels: Mapping[int, Channel]) -> None:
        distinct = {channel: number for number, channel in enumerate(dict.fromkeys(channels.values()))}
        self.channels = list(distinct)
        self._numbers = {stored: distinct[channel] for stored, channel in channels.items()}
        self._table = np.full(_TABLE_SIZE, -1, np.int32)
        for stored, number in self._numbers.items():
            if stored < _TABLE_SIZE:
                self._table[stored] = number

    def of(self, ids: NDArray[Any]) -> NDArray[Any]:
        """An unknown id gives -1."""
        if ids.max(initial=0) < _TABLE_SIZE:
            numbers: NDArray[Any] = self._table[ids]
            return numbers
        return np.array([self._numbers.get(stored, -1) for stored in ids.tolist()])
