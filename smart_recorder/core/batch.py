"""Many messages as one table, so that the way from DDS to the spool needs no Python object for each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from smart_recorder.core.model import Channel, Message

# A message's bytes are `size` bytes at `offset` in a block. native/subscription.hpp writes rows of this layout.
ROW = np.dtype([(name, np.int64) for name in ("channel", "time", "publish_time", "order", "block", "offset", "size")])


class Batch(Sequence[Message]):
    """It reads as a sequence of messages, which are made on demand. It is never changed."""

    def __init__(self, channels: Sequence[Channel], blocks: Sequence[bytes], rows: NDArray[Any]) -> None:
        """`channels` has no channel twice, but may have some that no row uses."""
        self.channels, self.blocks, self.rows = channels, blocks, rows

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "Batch":
        if isinstance(messages, Batch):
            return messages
        numbers: dict[Channel, int] = {}
        blocks: list[bytes] = []
        rows = []
        for channel, time, data, publish_time, order in messages:
            rows.append(
                (numbers.setdefault(channel, len(numbers)), time, publish_time, order, len(blocks), 0, len(data))
            )
            blocks.append(data)
        return cls(list(numbers), blocks, np.array(rows, ROW)) if rows else EMPTY

    @classmethod
    def join(cls, *parts: Iterable[Message]) -> "Batch":
        batches = [batch for batch in map(cls.of, parts) if batch]
        if len(batches) <= 1:
            return batches[0] if batches else EMPTY
        numbers: dict[Channel, int] = {}
        blocks: list[bytes] = []
        rows, start = np.empty(sum(map(len, batches)), ROW), 0
        for batch in batches:
            renumbered = np.array([numbers.setdefault(channel, len(numbers)) for channel in batch.channels])
            part = rows[start : start + len(batch)]
            part[:] = batch.rows
            part["channel"] = renumbered[batch.rows["channel"]]
            part["block"] += len(blocks)
            blocks += batch.blocks
            start += len(batch)
        return cls(list(numbers), blocks, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Message]:
        channels, blocks = self.channels, self.blocks
        for channel, time, publish_time, order, block, offset, size in self.rows.tolist():
            yield Message(channels[channel], time, blocks[block][offset : offset + size], publish_time, order)

    @overload
    def __getitem__(self, index: int) -> Message: ...

    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> "Batch": ...

    def __getitem__(self, index: int | slice | NDArray[Any]) -> "Message | Batch":
        """Takes a slice, a mask or an array of positions too. The result shares all the blocks."""
        if isinstance(index, int):
            return next(iter(self[np.array([index])]))
        return Batch(self.channels, self.blocks, self.rows[index])

    @property
    def size(self) -> int:
        """The messages' bytes, in all."""
        return int(self.rows["size"].sum()) if self else 0

    def mask(self, wanted: Callable[[Channel], object]) -> NDArray[np.bool_]:
        """For each message, whether its channel is wanted."""
        result: NDArray[np.bool_] = np.array([bool(wanted(c)) for c in self.channels], bool)[self.rows["channel"]]
        return result

    def where(self, wanted: Callable[[Channel], object]) -> "Batch":
        return self[self.mask(wanted)] if any(map(wanted, self.channels)) else EMPTY

    def totals(self) -> Iterator[tuple[Channel, int, int]]:
        """Each channel that has messages, with their number and their bytes."""
        if self:
            numbers = self.rows["channel"]
            counts, sizes = np.bincount(numbers).tolist(), np.bincount(numbers, self.rows["size"]).tolist()
            for channel, count, size in zip(self.channels, counts, sizes, strict=False):
                if count:
                    yield channel, count, int(size)


EMPTY = Batch((), (), np.empty(0, ROW))
