"""The size by which a topic is small or large, where its name and type leave that open."""

from dataclasses import dataclass


@dataclass
class TypicalSize:
    """Many topics begin with one message of their whole state, and go on with small changes."""

    first: int | None = None
    later_bytes: int = 0
    later_count: int = 0

    def add(self, size: int) -> None:
        if self.first is None:
            self.first = size
        else:
            self.later_bytes += size
            self.later_count += 1

    @property
    def value(self) -> int:
        """The size of the first message, or the mean of the later ones if that is less."""
        first = self.first or 0
        return min(first, self.later_bytes // self.later_count) if self.later_count else first
