"""The outcome of comparing two recordings."""

from dataclasses import dataclass, field


@dataclass
class Verdict:
    """They are the same only if there is no `difference` and nothing is unknown. `count` is how many messages agree."""

    count: int = 0
    difference: str = ""
    unknowns: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def is_same(self) -> bool:
        return not self.difference and not self.unknowns
