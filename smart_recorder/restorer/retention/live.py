"""What the restorer is working on, as retention sees it."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial

from smart_recorder.restorer.archiving import Archiver
from smart_recorder.restorer.continuous.bag import Continuous
from smart_recorder.restorer.pruning import Pruner
from smart_recorder.restorer.retention.order import Candidate, Growing, Rank, Tier, are_ordered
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
            for events, size in run.clips.draft_sizes():
                priority = max((event.priority for event in events), default=0)
                self.drafts.append(Growing(priority, size, is_ordered=are_ordered(events)))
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

    def add_history(self, runs: Mapping[str, Run], archiver: Archiver) -> None:
        """History gives up only as much as is lacking, and keeps what a clip is being cut from."""

        def trim(_limit: str) -> None:
            archiver.trim(runs)

        if in_use := archiver.history.bytes_in_use:
            self.needed_spool.append(Growing(0, in_use, is_ordered=True))
        if (spare := archiver.spare_bytes(runs)) > 0:
            self.spare_spool.append(Candidate(Rank(Tier.HISTORY), spare, give_up=trim))


def _split(bag: Continuous, _limit: str) -> None:
    """Only a finished file can be deleted."""
    bag.split_soon()
