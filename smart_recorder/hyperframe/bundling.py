"""Decides which of a window's sub-frames are replaced by bundles.

A bag's chunks mix the topics, so it pays nothing for having many, and stores once what they have in common.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from smart_recorder.core.batch import Batch
from smart_recorder.hyperframe.bundles import encode_bundle, pack_ids
from smart_recorder.hyperframe.layout import ENTRY
from smart_recorder.hyperframe.repeats import find_repeating
from smart_recorder.hyperframe.runs import Run
from smart_recorder.hyperframe.subframe import SubFrame

BUNDLE_BYTES = 4 << 20  # a window's bundles hold from one to two times this, unless there is only one

_MAX_MESSAGE = 2 << 20
_SMALL_MESSAGE = 1 << 10
# Coded sizes. Above the last two, headers and shared boilerplate are under 1%.
_MINOR, _SMALL_RASTER, _SMALL_RUN = 2 << 10, 16 << 10, 64 << 10
_MIN_SAVING = 0.004  # of the window; for less, topics stay apart, so that damage costs less and reading is quicker
_CLOSE = 1.15
# A trial that was far off is made again once the share of repeats is this much higher, or after so many windows.
_MORE, _MEMORY = 0.1, 32


class Bundler:
    """It remembers for which topics repeats were not enough, as with the invalid points of a cloud."""

    def __init__(self) -> None:
        self._vain_shares: dict[str, float] = {}
        self._windows = 0

    def __call__(self, batch: Batch, runs: Sequence[Run], subframes: Sequence[SubFrame]) -> list[SubFrame]:
        """`subframes` are the coded `runs` of `batch`, whose order numbers must rise."""
        self._windows += 1
        if self._windows % _MEMORY == 0:
            self._vain_shares.clear()
        eligible = [number for number, run in enumerate(runs) if max(run.payloads.sizes) <= _MAX_MESSAGE]
        minor = {number for number in eligible if subframes[number].size < _MINOR}
        doubtful = {number for number in eligible if _is_small(subframes[number])}
        others = [number for number in eligible if number not in minor]
        shares = {} if doubtful.issuperset(others) else self._repeating([runs[number] for number in others])
        doubtful |= {number for number in others if runs[number].channel.topic in shares}

        counts = [len(run.payloads.sizes) for run in runs]
        owners = np.empty(len(batch), int)
        owners[np.argsort(batch.rows["channel"], kind="stable")] = np.repeat(np.arange(len(runs)), counts)
        best, most = list(subframes), _MIN_SAVING * sum(subframe.size for subframe in subframes)
        for chosen in [minor] if minor == doubtful else [minor, doubtful]:
            if len(chosen) < 2:
                continue
            apart = stored_size(subframes[number] for number in chosen)
            bundles = _bundles(batch[np.isin(owners, list(chosen))], apart)
            if (saving := apart - stored_size(bundles)) > most:
                best, most = [*bundles, *(s for number, s in enumerate(subframes) if number not in chosen)], saving
            elif chosen is doubtful and apart - saving > _CLOSE * apart:
                self._vain_shares |= shares
        return best

    def _repeating(self, runs: Sequence[Run]) -> dict[str, float]:
        """The topics that are worth a trial, each with the share of its bytes that seem to be repeats."""
        found, by_topic = find_repeating([run.payloads.data for run in runs]), defaultdict(list)
        for number, run in enumerate(runs):
            by_topic[run.channel.topic].append(found.get(number, 0))
        shares = {topic: sum(own) / len(own) for topic, own in by_topic.items() if any(own)}
        return {topic: share for topic, share in shares.items() if share > self._vain_shares.get(topic, -1) + _MORE}


def _is_small(subframe: SubFrame) -> bool:
    header = subframe.header
    limit = _SMALL_RASTER if header.width else _SMALL_RUN
    return subframe.size < limit or header.raw_size <= _SMALL_MESSAGE * header.messages


def _bundles(batch: Batch, rival: int) -> list[SubFrame]:
    count = max(1, batch.size // BUNDLE_BYTES)
    numbers = np.cumsum(batch.rows["size"]) * count // (batch.size + 1)
    parts = [batch[numbers == number] for number in np.unique(numbers)]
    bundles = [encode_bundle(part) for part in parts]
    if stored_size(bundles) > _CLOSE * rival:
        return bundles
    return min(bundles, [encode_bundle(part, "quick") for part in parts], key=stored_size)


def stored_size(subframes: Iterable[SubFrame]) -> int:
    """With their index entries, and a bundle's channel ids."""
    return sum(
        subframe.size
        + ENTRY.size * len(subframe.parts())
        + (len(pack_ids(subframe.members.rows["channel"])) if subframe.members else 0)
        for subframe in subframes
    )
