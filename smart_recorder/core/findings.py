"""A finding is one reason not to call a recording whole. docs/spec/verify.md explains the kinds."""

from dataclasses import dataclass

from smart_recorder.core.units import FOREVER

# Kinds are plain text, so that a file which a later release wrote can have more of them.
DAMAGED = "damaged"  # bytes of these files cannot be read
MISSING = "missing"  # a clip, a segment or an event of this folder is gone
LOST = "lost"  # messages are known not to have been stored
GAP = "gap"  # a topic that streams sent nothing for a while
SHORT = "short"  # the span is shorter than was asked
PAUSED = "paused"
VIDEO = "video"  # its first frames cannot be decoded
STAMPS = "stamps"  # nothing is lacking, but the sensor's clock is in doubt


@dataclass(frozen=True)
class Finding:
    """`topic` is None if it may concern any topic. `begin` and `end` are None if the time is not known."""

    kind: str
    text: str
    topic: str | None = None
    begin: int | None = None
    end: int | None = None

    def __str__(self) -> str:
        return self.text

    @property
    def span(self) -> tuple[int, int]:
        return -FOREVER if self.begin is None else self.begin, FOREVER if self.end is None else self.end

    @property
    def is_fault_of_files(self) -> bool:
        """Whether the files differ from what was written. Other findings were already true of the recording."""
        return self.kind in (DAMAGED, MISSING)

    def touches(self, begin: int, end: int) -> bool:
        return self.span[0] <= end and begin <= self.span[1]

    def in_copy(self) -> "Finding":
        """Returns what is true of a copy, whose own files are intact."""
        if not self.is_fault_of_files:
            return self
        cause = "is damaged" if self.kind == DAMAGED else "lacks a part"
        return Finding(LOST, f"the source {cause}: {self.text}", self.topic, self.begin, self.end)
