"""What the restorer is working on, as retention sees it."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial

from smart_recorder.restorer.continuous.bag import Continuous
from smart_recorder.restorer.pruning import Pruner
from smart_recorder.restorer.retention.order import Candidate, Growing, Rank, Tier
from smart_recorder.restorer.run import Run
from smart_recorder.spool.index import Segment


@dataclass
class Live:
    runs: Collection[str] = ()
    awaiting_hook: Set[str] = frozenset()  # as `run/clip`
    drafts: list[Growing] = field(default_factory=list)
    open_files: list[Candidate] = field(default_factory=list)
    needed_spool: list[Growing] = field(default_factory=list)
    spare_spool: list[Candidate] = field(default_factory=list)

    def add_outputs(self, runs: Mapping[str, Run]) -> None:
        for run in runs.values():
            self.drafts += [Growing(priority, size) for priority, size in run.clips.draft_sizes()]
            if (bag := run.small_topics.bag) and (size := bag.open_bytes):
                self.open_files.append(Candidate(Rank(Tier.OPEN_CONTINUOUS), size, give_up=partial(_split, bag)))

    def add_spool(self, runs: Mapping[str, Run], pruner: Pruner, spare: Sequence[Segment]) -> None:
        """A segment has the priority of the clips that need it, and as mere pre-roll that of an ordinary event."""
        for run in runs.values():
            plans = run.plans
            for segment in run.segments:
                if segment in spare:
                    rank = Rank(Tier.SPARE_PRE_ROLL, position=segment.sequence)
                    self.spare_spool.append(Candidate(rank, segment.size, give_up=partial(pruner.evict, segment, run)))
                else:
                    needs = (plan.priority for plan in plans if segment.overlaps(plan.begin, plan.end))
                    self.needed_spool.append(Growing(max(needs, default=0), segment.size))


def _split(bag: Continuous, _limit: str) -> None:
    """Only a finished file can be deleted."""
    bag.split_soon()
