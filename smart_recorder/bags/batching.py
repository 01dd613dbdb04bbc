"""Stored messages as batches, for work that needs no Python object for each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Message

BATCH_BYTES = 1 << 20
MESSAGE_OVERHEAD = 100  # so that a batch of empty messages ends too


def batched(messages: Iterable[Message]) -> Iterator[Batch]:
    pending, size = [], 0
    for message in messages:
        pending.append(message)
        if (size := size + len(message.data) + MESSAGE_OVERHEAD) > BATCH_BYTES:
            yield Batch.of(pending)
            pending, size = [], 0
    if pending:
        yield Batch.of(pending)


def follow_one_another(spans: Sequence[tuple[int, int]]) -> bool:
    """Whether reading parts with these first and last times in turn gives their messages in time order."""
    return all(before[1] <= after[0] for before, after in pairwise(spans))
