"""Leaves out of a run's messages those that more than one of its bags holds."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.batch import Batch, groups

_MIN_ALIKE = 16  # fewer of one size are quicker one by one


def without_repeats(batch: Batch) -> Batch:
    """Equal messages at one time count as often as the bag that has the most of them.

    The batch holds whole moments, in the order of time and then of bag. A message's `order` is its bag's number.
    """
    times, bags = batch.times, batch.rows["order"]
    is_shared = (times[1:] == times[:-1]) & (bags[1:] != bags[:-1])
    if not is_shared.any():
        return batch
    moments = np.cumsum(_starts(times)) - 1
    is_shared_moment = np.zeros(len(batch), bool)
    is_shared_moment[moments[1:][is_shared]] = True
    positions = np.flatnonzero(is_shared_moment[moments])
    doubtful = batch[positions]
    contents = _contents(doubtful)
    identities = (moments[positions] * len(batch.channels) + doubtful.topic_numbers()) * len(doubtful) + contents
    order = np.argsort(identities, kind="stable")
    is_new_identity, steps = _starts(identities[order]), np.arange(len(order))
    # How often its own bag had it before, and the most that any bag had up to there.
    earlier = steps - np.maximum.accumulate(steps * (is_new_identity | _starts(bags[positions][order])))
    most = np.maximum.accumulate(np.cumsum(is_new_identity) * len(order) + earlier)
    is_kept = np.ones(len(batch), bool)
    is_kept[positions[order]] = _starts(most)
    return batch[is_kept]


def _contents(batch: Batch) -> NDArray[np.int64]:
    """A number below the batch's length for each message. Those of one time have the same if their bytes are equal."""
    is_new_moment, sizes = _starts(batch.times), batch.rows["size"]
    is_new = is_new_moment | _starts(sizes)
    followers = np.flatnonzero(~is_new)
    for size, members in groups(sizes[followers]):
        alike = followers[members]
        if size and len(alike) >= _MIN_ALIKE:
            is_new[alike] = (batch[alike].leading_bytes(size) != batch[alike - 1].leading_bytes(size)).any(axis=1)
        else:
            is_new[alike] = True
    # Most moments are one message and its repeats. Only in the others must each be compared with each.
    moments = np.cumsum(is_new_moment) - 1
    mixed = np.flatnonzero(np.isin(moments, moments[is_new & ~is_new_moment]))
    firsts: dict[bytes, int] = {}
    contents = np.zeros(len(batch), np.int64)
    contents[mixed] = list(map(firsts.setdefault, batch[mixed].payloads(), count()))
    return contents


def _starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    """For each value, whether it differs from the one before."""
    return np.append(True, values[1:] != values[:-1])
