"""The order in which things are given up when the disk is short, and how far down that order it is worth going."""

from collections.abc import Callable, Iterable, Sequence, Set
from enum import IntEnum, auto
from typing import NamedTuple

from smart_recorder.core.model import Event
from smart_recorder.runs.contents import Item, RunContents
from smart_recorder.runs.recall import is_ordered
from smart_recorder.runs.record import Age


class Tier(IntEnum):
    """What is cheapest to lose comes first."""

    HISTORY = auto()
    UPLOADED = auto()
    SPARE_PRE_ROLL = auto()
    ORDERED_CLIP = auto()
    FINISHED_CONTINUOUS = auto()
    OPEN_CONTINUOUS = auto()
    CLIP = auto()


class Rank(NamedTuple):
    """Retention's one sort key."""

    tier: Tier
    is_clip: bool = False
    awaits_hook: bool = False
    priority: int = 0
    run_age: Age | tuple[()] = ()
    position: int = 0
    begin: int = 0


class Candidate(NamedTuple):
    """A part of a run, or else something that its owner gives up when it is called with the limit's name."""

    rank: Rank
    size: int
    item: Item | None = None
    give_up: Callable[[str], None] | None = None


class Growing(NamedTuple):
    """Bytes that cannot be deleted yet. They never push out the only copy of a clip of a higher priority."""

    priority: int
    size: int
    is_ordered: bool = False  # then they push out no only copy of the robot's own

    def yields_to(self, rank: Rank) -> bool:
        if self.is_ordered:
            return rank.tier > Tier.ORDERED_CLIP
        return rank.tier is Tier.CLIP and self.priority < rank.priority


def are_ordered(events: Sequence[Event]) -> bool:
    return bool(events) and all(map(is_ordered, events))


def candidate_of(run: RunContents, item: Item, store: str | None, awaiting_hook: Set[str]) -> Candidate:
    if run.has_checked_copy(item, store):
        tier = Tier.UPLOADED
    elif are_ordered(item.events):
        tier = Tier.ORDERED_CLIP
    else:
        tier = Tier.CLIP if item.is_clip else Tier.FINISHED_CONTINUOUS
    rank = Rank(
        tier=tier,
        is_clip=item.is_clip,
        awaits_hook=f"{run.name}/{item.name}" in awaiting_hook,
        priority=item.priority,
        run_age=run.age,
        position=item.position,
        begin=item.begin,
    )
    return Candidate(rank, item.size, item)


def choose(candidates: Iterable[Candidate], shortage: int, growing: Sequence[Growing]) -> list[Candidate]:
    """Gives the first candidates that together make up the shortage, or none if all of them would not."""
    chosen: list[Candidate] = []
    freed = 0
    for candidate in candidates:
        if freed >= shortage:
            break
        excused = sum(thing.size for thing in growing if thing.yields_to(candidate.rank))
        if freed >= shortage - excused:  # the candidate stays, so only the rest of the shortage can be made up
            return choose(chosen, shortage - excused, ())
        chosen.append(candidate)
        freed += candidate.size
    return chosen if freed >= shortage else []
