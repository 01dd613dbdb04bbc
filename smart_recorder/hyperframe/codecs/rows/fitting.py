"""Finds a plan from the bytes alone: where the fields are, what predicts each, and which ones are alike."""

import numpy as np

from smart_recorder.hyperframe.chunks import Bytes
from smart_recorder.hyperframe.codecs.rows import fields
from smart_recorder.hyperframe.codecs.rows.periods import find_distances
from smart_recorder.hyperframe.codecs.rows.plan import BIG_ENDIAN, FIELD, ORDER, SKIPS_ZEROS, Plan, sizes_of

_INTEGERS = 0, 1, 2, 3, 1 | BIG_ENDIAN, 2 | BIG_ENDIAN
_DISTANCES = 8
_SAMPLE_BYTES, _MIN_SAMPLES, _MAX_SAMPLES = 1 << 16, 24, 128
_FIELD_BITS = 0.2  # what a field costs in each row, however well it is predicted
_MARGIN = 0.05  # bits that a later predictor must save, which keeps the plan regular
_GROUP_SYMBOLS, _MAX_GROUPS, _GROUP_ROWS, _ROUNDS = 2500, 24, 512, 3


def fit_plan(table: Bytes) -> Plan:
    plan = _divide(table)
    plan["group"] = _group(table, plan)
    return plan


def _predictors(size: int, distances: list[int]) -> list[tuple[int, int]]:
    """Pairs of a mode's upper bits and a distance."""
    distances = [distance for distance in dict.fromkeys([*distances, size]) if distance >= size]
    simple = [(ORDER, 0), *((0, distance) for distance in distances)]
    skipping = [(mode | SKIPS_ZEROS, distance) for mode, distance in simple if size in (2, 4)]
    return [(0, 0), *simple, *skipping, (2 * ORDER, 0), *((ORDER, distance) for distance in {distances[0], size})]


def _divide(table: Bytes) -> Plan:
    """The cheapest way through a row, if each size of field takes its best predictor at each offset."""
    rows, stride = table.shape
    samples = min(rows - 2, max(_MIN_SAMPLES, min(_MAX_SAMPLES, _SAMPLE_BYTES // stride, rows // 4)))
    distances = find_distances(table, _DISTANCES)
    costs, choices = np.full((4, stride), np.inf, np.float32), np.zeros((4, stride), FIELD)
    for integer in _INTEGERS:
        level = integer & 3
        for mode, distance in _predictors(1 << level, distances):
            trial = np.full(stride, np.inf, np.float32)
            fields.kernel.costs(table, stride, samples, integer | mode, distance, trial)
            is_better = trial + _MARGIN < costs[level]
            costs[level, is_better], choices[level, is_better] = trial[is_better], (integer | mode, 0, distance)

    remaining, levels = [0.0] * (stride + 8), [0] * stride
    for offset, own in reversed(list(enumerate(costs.T.tolist()))):
        totals = [cost + remaining[offset + (1 << level)] for level, cost in enumerate(own)]
        remaining[offset], levels[offset] = min(totals) + _FIELD_BITS, totals.index(min(totals))
    offsets = [0]
    while (following := offsets[-1] + (1 << levels[offsets[-1]])) < stride:
        offsets.append(following)
    plan: Plan = choices[np.array(levels)[offsets], offsets]
    return plan


def _group(table: Bytes, plan: Plan) -> Bytes:
    """Fields whose symbols are distributed alike share a Huffman code. It is k-means, with bits as the distance."""
    symbols, _ = fields.split_residuals(table[: max(_GROUP_ROWS, 4 * _SAMPLE_BYTES // table.shape[1])], plan)
    owners = 256 * np.arange(len(plan))[:, None]
    counts = np.bincount((owners + symbols).ravel(), minlength=256 * len(plan)).reshape(-1, 256).astype(np.float32)
    count = min(len(plan), _MAX_GROUPS, 2 + len(plan) * len(table) // _GROUP_SYMBOLS)
    spread = np.log2(1 + symbols.astype(np.float32)).mean(axis=1)
    ranks = np.unique(np.round(spread, 2) + 10 * sizes_of(plan), return_inverse=True)[1]
    groups = ranks * count // (ranks.max() + 1)
    for _ in range(_ROUNDS):
        totals = np.stack([counts[groups == group].sum(axis=0) for group in np.unique(groups)]) + np.float32(0.02)
        bits = -np.log2(totals / totals.sum(axis=1, keepdims=True))
        groups = np.einsum("fs,gs->fg", counts, bits).argmin(axis=1)
    return np.asarray(groups, np.uint8)
