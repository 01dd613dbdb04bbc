"""When something that has failed is tried again."""

from dataclasses import dataclass

_MOST_DOUBLINGS = 40  # more would overflow, and pass any limit


@dataclass
class Backoff:
    """The wait doubles with each failure in a row, from `first` to `longest`. Times are seconds on a steady clock."""

    first: float
    longest: float
    failures: int = 0
    retry_at: float = 0.0

    def fail(self, now: float) -> float:
        """Notes a failure, and returns the wait before the next attempt."""
        wait = min(self.first * 2.0 ** min(self.failures, _MOST_DOUBLINGS), self.longest)
        self.failures += 1
        self.retry_at = now + wait
        return wait

    def is_due(self, now: float) -> bool:
        return now >= self.retry_at

    def reset(self) -> None:
        self.failures = 0
        self.retry_at = 0.0
