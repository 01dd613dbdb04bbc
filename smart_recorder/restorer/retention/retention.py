"""Holds the output to `max_size` and `min_free`, by deleting what we wrote and nothing else."""

import heapq
import itertools
import logging
import shutil
import time
from collections.abc import Callable, Iterable, Sequence, Set
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from smart_recorder.config.limits import usable_min_free
from smart_recorder.config.schema import MB, Config
from smart_recorder.core.errors import describe
from smart_recorder.core.redaction import without_url_credentials
from smart_recorder.restorer.problems import STATUS_TIME, Problems
from smart_recorder.restorer.retention.deleting import delete_clip, delete_continuous, frees_room
from smart_recorder.restorer.retention.live import Live
from smart_recorder.restorer.retention.order import Candidate, Tier, candidate_of, choose
from smart_recorder.runs.contents import Item
from smart_recorder.runs.index import RunIndex
from smart_recorder.runs.record import RunRecords

log = logging.getLogger(__name__)

_MAX_SIZE, _MIN_FREE = "output.max_size", "output.min_free"
_SLICE = 0.2  # seconds, after which the clips have their turn
_RETRY_TIME = 60.0  # for what could not be deleted
_WORKING_ROOMS = 200 * MB, 2 * MB  # where min_free is out of reach, these are still worth having, to go on recording
_BY_RANK = attrgetter("rank")


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(path).free


class Retention:
    def __init__(
        self,
        root: Path,
        config: Config,
        records: RunRecords,
        problems: Problems,
        free_bytes: Callable[[Path], int] = _free_bytes,
    ) -> None:
        self.deletions = 0
        self.deleted_bytes = 0
        self.deleted_only_copies = 0
        self._root = root
        self._config = config
        self._problems = problems
        self._free_bytes = free_bytes
        self._store = without_url_credentials(config.upload.to) if config.upload.to else None
        self._index = RunIndex(root, records)
        self._ranked: list[Candidate] = []
        self._ranked_for: tuple[int, Set[str]] | None = None
        self._undeletable: dict[Item, float] = {}  # with the time of the next attempt
        self._unheld = ""
        self._last_loss = "", -STATUS_TIME

    @property
    def warnings(self) -> list[str]:
        loss, when = self._last_loss
        return [text for text in (self._unheld, loss if time.monotonic() - when < STATUS_TIME else "") if text]

    def enforce(self, look: Callable[[], Live] = Live) -> bool:
        """Works for a short while, and returns whether there is more to do at once."""
        if self._config.output.max_size is None and self._free_bytes(self._root) >= self._min_free:
            self._unheld = ""
            return False
        now = time.monotonic()
        self._undeletable = {item: retry_at for item, retry_at in self._undeletable.items() if retry_at > now}
        live = look()
        if not self._index.refresh(now + _SLICE):
            return True
        limit, chosen = self._choose(live)
        if any(candidate.item for candidate in chosen):  # an old run may have been uploaded or taken away since
            self._index.check_old_runs()
            limit, chosen = self._choose(live)
        self._give_up(chosen, limit, live)
        is_deleting = any(candidate.item for candidate in chosen)
        if not is_deleting:
            self._unheld = "" if chosen else self._describe_unheld(live)
        return is_deleting

    @cached_property
    def _min_free(self) -> int:
        return usable_min_free(self._config.output.min_free, self._root)

    def _excess(self, live: Live) -> tuple[int, int]:
        """Gives the bytes over max_size, and the bytes that are never deleted."""
        kept = sum(run.kept_bytes for run in self._index.runs.values())
        items = sum(run.item_bytes for run in self._index.runs.values())
        used = kept + items + sum(thing.size for thing in live.drafts) + sum(file.size for file in live.open_files)
        return used - (self._config.output.max_size or used), kept

    def _choose(self, live: Live) -> tuple[str, list[Candidate]]:
        if chosen := self._choose_for_max_size(live):
            return _MAX_SIZE, chosen
        return _MIN_FREE, self._choose_for_min_free(live)

    def _choose_for_max_size(self, live: Live) -> list[Candidate]:
        max_size = self._config.output.max_size
        excess, kept = self._excess(live)
        if max_size is None or excess <= 0:
            return []
        if kept >= max_size:  # no deletion can hold the limit, so it bounds just the rest
            excess -= kept
        chosen = choose(self._candidates(live, live.open_files), excess, live.drafts)
        return [candidate for candidate in chosen if candidate.size > max_size] or chosen  # which can never stay

    def _choose_for_min_free(self, live: Live) -> list[Candidate]:
        free = self._free_bytes(self._root)
        device = self._root.stat().st_dev
        others = [*live.spare_spool, *live.open_files]
        growing = [*live.drafts, *live.needed_spool]
        ours = sum(run.item_bytes for run in self._index.runs.values())
        ours += sum(candidate.size for candidate in others) + sum(thing.size for thing in growing)
        for goal in (self._min_free, *(min(room, self._min_free // 10) for room in _WORKING_ROOMS)):
            if free < goal <= free + ours:
                useful = (c for c in self._candidates(live, others) if not c.item or frees_room(c.item, device))
                if chosen := choose(useful, goal - free, growing):
                    return chosen
        return []

    def _candidates(self, live: Live, others: Sequence[Candidate]) -> Iterable[Candidate]:
        """Gives the parts of all runs and the others, in the order in which they go."""
        if self._ranked_for != (self._index.version, live.awaiting_hook):
            self._ranked_for = self._index.version, live.awaiting_hook
            parts = ((run.contents, item) for run in self._index.runs.values() for item in run.items)
            candidates = (candidate_of(run, item, self._store, live.awaiting_hook) for run, item in parts)
            self._ranked = sorted(candidates, key=_BY_RANK)
        deletable = (candidate for candidate in self._ranked if candidate.item not in self._undeletable)
        return heapq.merge(deletable, sorted(others, key=_BY_RANK), key=_BY_RANK)

    def _describe_unheld(self, live: Live) -> str:
        if self._excess(live)[0] > 0:
            limit = _MAX_SIZE
        elif self._free_bytes(self._root) < self._min_free:
            limit = _MIN_FREE
        else:
            return ""
        text = f"{limit} cannot be held: deleting all that may be deleted would not be enough"
        if kept := [clip for run in self._index.runs.values() for clip in run.kept_clips]:
            largest = max(kept, key=attrgetter("size"))
            text += f"; renamed or damaged clips are never deleted, and the largest of {len(kept)} is {largest.path}"
        return text

    def _give_up(self, chosen: Sequence[Candidate], limit: str, live: Live) -> None:
        deadline = time.monotonic() + _SLICE
        for _, neighbours in itertools.groupby(chosen, key=_batch):
            batch = list(neighbours)
            if give_up := batch[0].give_up:
                give_up(limit)
            else:
                items = [candidate.item for candidate in batch if candidate.item]
                self._delete(items, limit, live, is_only_copy=batch[0].rank.tier is not Tier.UPLOADED)
            if time.monotonic() > deadline:
                return

    def _delete(self, items: Sequence[Item], limit: str, live: Live, *, is_only_copy: bool) -> None:
        first = items[0]
        self._index.mark_changed([first.folder])
        if first.is_clip:
            deleted = delete_clip(first)
        else:
            is_active = first.run in live.runs
            deleted = delete_continuous(items, self._config.output.storage, self._problems, is_active=is_active)
        try:
            for item in deleted:
                self._count(item, limit, is_only_copy=is_only_copy)
        except Exception as error:  # one bad run must not keep the others from making room
            self._undeletable |= dict.fromkeys(items, time.monotonic() + _RETRY_TIME)
            self._problems.report(f"cannot delete from {first.path.parent}: {describe(error)}")

    def _count(self, item: Item, limit: str, *, is_only_copy: bool) -> None:
        self.deletions += 1
        self.deleted_bytes += item.size
        log.warning("%s: deleted %s (%d bytes)", limit, item.path, item.size)
        if is_only_copy and (item.is_clip or self._config.upload.continuous):
            self.deleted_only_copies += 1
            self._last_loss = f"{limit} deleted the only copy of {item.path}", time.monotonic()
            log.error("%s", self._last_loss[0])


def _batch(candidate: Candidate) -> object:
    """Continuous files of one run and tier are deleted together, and everything else by itself."""
    item = candidate.item
    return (item.folder, candidate.rank.tier) if item and not item.is_clip else candidate
