"""Sends what one folder of runs owes to one store, a step at a time, the most urgent first."""

import contextlib
import logging
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from smart_recorder.clips.events import read_events
from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.vehicle import vehicle_name
from smart_recorder.config.limits import usable_min_free
from smart_recorder.config.schema import Config
from smart_recorder.core import files, formatting
from smart_recorder.runs.age import Ages
from smart_recorder.runs.layout import EVENTS_FILE, UPLOADED_FILE
from smart_recorder.runs.uploads import Uploaded, UploadStatus, note_uploaded, read_uploaded
from smart_recorder.sources.run_folder import is_run_folder
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.store import layout
from smart_recorder.store.client import Store, StoreError
from smart_recorder.store.layout import ClipListed, ClipLost, ClipStored, ContinuousStored, Record
from smart_recorder.uploader.backlog import Comparison, Due, vanished
from smart_recorder.uploader.identity import Identity
from smart_recorder.uploader.listings import Listings
from smart_recorder.uploader.local_runs import UPLOAD_STATE, Item, LocalRun, digest, read_run, recorded_vehicle
from smart_recorder.uploader.packed_clip import Parcel
from smart_recorder.uploader.robot_log import RobotLog, fingerprint
from smart_recorder.uploader.run_watch import RunWatch
from smart_recorder.uploader.uplink import DaySpentError, Uplink

log = logging.getLogger(__name__)

_RECORDS_A_FILE = 100  # so that one gets through a poor link
_LISTING_TIME = 2.0  # seconds of previews that share a log file
_FIRST_RETRY, _LAST_RETRY = 30.0, 6 * 3600.0  # of an item that could not be read
_SUSPECT_ATTEMPTS = 3  # packing it may be what kills the process
_MOST_KEPT_FREE = 250 * 10**6


class UploadSession:
    """All that it knows can be read again from the disk and the store, so after any doubt another is made."""

    def __init__(self, root: Path, runs: Sequence[Path] | None, config: Config, location: str) -> None:
        self.is_stale = True  # whether `plan` has something new to consider
        self.is_packing, self.on_request = False, 0
        self._root, self._runs, self._config, self._location = root, runs, config, location
        self._state = root / UPLOAD_STATE / digest(location)
        self._scratch = root / UPLOAD_STATE / "packed"
        for folder in (self._state, self._scratch):
            files.make_folder(folder)
        self.vehicle = self._find_vehicle()
        self.identity = Identity(self._state, root, self.vehicle, self._noted_names())
        self._store: Store | None = None
        self._requests: set[str] = set()
        self._failures: dict[str, tuple[float, float, str]] = {}  # by key: when to retry, the last wait, the cause
        self._records: list[Record] = []
        self._unlisted: deque[tuple[Item, list[Record]]] = deque()
        self._queue: deque[Item] = deque()
        self._waiting: list[Item] = []  # the queue, and the items that have failed
        self._begin()

    def _begin(self) -> None:
        self._log = RobotLog(self.identity.robot, self._state)
        self._listings = Listings(self._config)
        self._earlier: dict[str, RobotLog] = {}
        self._watch = RunWatch(self._root, self._runs)
        self._due: dict[Path, Due] = {}
        self._unread: set[Path] = set()
        self._unchecked: set[Path] = set()  # compared while the store was out of reach

    def _newest_runs(self) -> list[Path]:
        return sorted(self._root.glob("[!.]*/") if self._runs is None else self._runs, reverse=True)

    def _find_vehicle(self) -> str:
        """Outputs of post_process are often uploaded by another machine than the one that recorded them."""
        for run in () if self._config.static_info.vehicle.name else self._newest_runs()[:20]:
            with contextlib.suppress(OSError):
                for event in read_events(run / EVENTS_FILE, lambda _: None):
                    if event.vehicle:
                        return event.vehicle
        return vehicle_name(self._config, (), socket.gethostname())

    def _noted_names(self) -> Iterator[str]:
        noted = [run for run in self._newest_runs() if (run / UPLOADED_FILE).is_file()]
        for run in sorted(noted, key=lambda run: -(run / UPLOADED_FILE).stat().st_mtime_ns):
            yield from (note.robot for note in reversed(read_uploaded(run)) if note.store == self._location)

    def connect(self, store: Store) -> None:
        """Before the first step, and after each error of the store."""
        self.read_requests(store)  # first, since only a listing tells a missing bucket from a missing key
        if not self.is_ours(store):
            self.identity.renew()
            log.warning("the store was emptied or a clone uses this robot's name, so it is now %s", self.identity.robot)
            self._begin()
        last = self._log.last
        try:
            self._log.catch_up(store)
        finally:
            if self._log.last != last:
                self._unread.update(self._due)
        store.remove_drafts(layout.parts_prefix(self._log.robot))
        if self._store is None:
            self._earlier = {}
        self._unread |= self._unchecked
        self._store, self._unchecked, self.is_stale = store, set(), True

    def is_ours(self, store: Store) -> bool:
        return self.identity.is_ours(store) and self._log.is_in(store)

    def read_requests(self, store: Store) -> None:
        """A request is only ever compared with the keys of our own clips."""
        robot, prefix = self._log.robot, layout.request_prefix(self._log.robot)
        keys = {listed.key.removeprefix(f"{prefix}/") for listed in store.objects(prefix)}
        answered = keys & self._log.stored | keys & self._log.lost
        for key in filter(layout.is_plain, answered):
            with contextlib.suppress(StoreError):  # a robot need not be allowed to delete
                store.delete(layout.request_key(robot, key))
        self.is_stale |= bool(keys - answered - self._requests)
        self._requests = keys - answered

    def look(self) -> None:
        self._unread.update(self._watch.changed())
        retry_is_due = any(when <= time.monotonic() for when, _, _ in self._failures.values())
        self.is_stale |= bool(self._unread) or (retry_is_due and not self._queue)

    def plan(self) -> None:
        for folder in sorted(self._unread):
            self._compare(folder)
            self._unread.discard(folder)
        own, dues = self._log, self._due.values()
        unsent = {item.key: item for due in dues for item in due.unsent if item.key not in own.stored}
        gone = list(vanished(own, self._root, unsent))
        packed = {path.name for path in self._scratch.iterdir() if Parcel(self._scratch, path.name).is_packed}
        for clip in gone:
            if clip.key in packed:
                folder = self._root / clip.run
                unsent[clip.key] = Item(clip.key, folder, clip.run, clip.name, clip.size, True, clip.priority)
        self._records = [record for due in dues for record in due.records]
        self._records += [ClipLost(clip.key) for clip in gone if clip.key not in packed]
        self._waiting = [item for item in unsent.values() if self._is_wanted(item) or item.key in packed]
        tried = {item.key for item in self._waiting} | {item.key for due in dues for item in due.unlisted}
        self._failures = {key: failure for key, failure in self._failures.items() if key in tried}
        ready = {key for key in unsent if self._failures.get(key, (0.0,))[0] <= time.monotonic()}
        order = self._order(packed)
        unlisted = (entry for due in dues for entry in due.unlisted.items() if entry[0].key in ready)
        self._unlisted = deque(sorted(unlisted, key=lambda entry: order(entry[0])))
        self._queue = deque(sorted((item for item in self._waiting if item.key in ready), key=order))
        self.on_request = len(unsent) - len(self._waiting)
        self.is_stale = False

    def drop_parcels(self) -> None:
        """Those of items that no longer wait. Only a session that sees all the runs can tell."""
        waiting = {item.key for item in self._waiting}
        for path in self._scratch.iterdir():
            if path.name not in waiting:
                Parcel(self._scratch, path.name).remove()

    def _compare(self, folder: Path) -> None:
        due = Due()
        try:
            if is_run_folder(folder):
                run = read_run(folder, self._root)
                comparison = Comparison(run, self._location, self._log, self._earlier_log)
                due = comparison.due(self._vehicle_of(run), continuous=self._config.upload.continuous)
                if self._store:
                    comparison.correct_notes(due)
                else:
                    self._unchecked.add(folder)
        except OSError as error:
            due.problems.append(f"cannot use {folder}: {error}")
        if due:
            self._due[folder] = due
        else:
            self._due.pop(folder, None)

    def _vehicle_of(self, run: LocalRun) -> str:
        """For the events of 0.1.0, which name none. The answer is kept, since it costs opening a bag."""
        if all(event.vehicle for event in run.events.values()):
            return self.vehicle
        saved = self._state / "vehicles" / digest(run.name)
        if not saved.exists():
            files.make_folder(saved.parent)
            files.replace_text(saved, recorded_vehicle(run, self._config))
        return saved.read_text(errors="replace")

    def _earlier_log(self, robot: str) -> RobotLog:
        if not layout.is_plain(robot):
            return self._log
        if robot not in self._earlier:
            earlier = RobotLog(robot, self._state)
            if self._store:
                if not earlier.is_in(self._store):
                    earlier = earlier.emptied()
                earlier.catch_up(self._store)
            self._earlier[robot] = earlier
        return self._earlier[robot]

    def _is_wanted(self, item: Item) -> bool:
        return not item.is_clip or item.priority >= self._config.upload.full_priority or item.key in self._requests

    def _order(self, packed: set[str]) -> Callable[[Item], tuple[object, ...]]:
        ages = Ages(OutputFolder(self._root, self._config))
        begun = {path.name for path in self._scratch.iterdir()} - packed
        suspect = {key for key in begun if Parcel(self._scratch, key).attempts >= _SUSPECT_ATTEMPTS}
        return lambda item: (
            item.key in suspect,
            not item.is_clip,
            item.key not in self._requests,
            -item.priority,
            item.key not in packed,
            ages.rank(item.run),
            ages.rank(f"{item.run}/{item.name}"),
            item.begin,
        )

    @property
    def has_work(self) -> bool:
        return bool(self._records or self._unlisted or self._queue)

    @property
    def news(self) -> int:
        return len(self._records) + len(self._unlisted)

    @property
    def problems(self) -> list[str]:
        unread = (problem for due in self._due.values() for problem in due.problems)
        return [*(cause for _, _, cause in self._failures.values()), *unread]

    def status(self) -> UploadStatus:
        return UploadStatus(
            backlog_clips=sum(item.is_clip for item in self._waiting),
            backlog_bytes=sum(item.size for item in self._waiting),
            uploaded_clips=len(self._log.stored.union(*(earlier.stored for earlier in self._earlier.values()))),
            lost_clips=len(self._log.lost) + sum(isinstance(record, ClipLost) for record in self._records),
        )

    def step(self, uplink: Uplink, upkeep: Callable[[], None]) -> None:
        """`upkeep` is called often. If it leaves the plan stale, a long upload makes way."""
        if self._records:
            self._tell(uplink)
        elif self._unlisted:
            self._list_clips(uplink, upkeep)
        else:
            with self._excusing(item := self._queue[0]):
                if not self._send(item, uplink, upkeep):
                    return
            self._queue.popleft()

    def _tell(self, uplink: Uplink) -> None:
        count = _RECORDS_A_FILE + isinstance(self._records[:_RECORDS_A_FILE][-1], ClipListed)  # with its ClipLost
        records = self._records[:count]
        uplink.check_allowance(len(layout.log_file(records)))
        self._log.append(records, uplink)
        del self._records[:count]
        told = set(map(id, records))
        for due in self._due.values():
            due.records = [record for record in due.records if id(record) not in told]
        for record in records:
            if isinstance(record, ClipLost):
                log.warning("the clip %s was deleted before it was uploaded", self._log.listed[record.key].name)

    def _list_clips(self, uplink: Uplink, upkeep: Callable[[], None]) -> None:
        deadline, listed = time.monotonic() + _LISTING_TIME, []
        records: list[Record] = []
        while self._unlisted and time.monotonic() < deadline and len(records) < _RECORDS_A_FILE:
            item, events = self._unlisted[0]
            try:
                with self._excusing(item):
                    records += [self._listings.send(item, self._log.robot, uplink), *events]
                    listed.append(item)
            except DaySpentError:
                if not records:
                    raise
                break
            self._unlisted.popleft()
            if self._listings.had_breaks:  # on a poor link, no clip waits for the next one's preview
                break
        if records:
            self._log.append(records, uplink)
            self._listings.forget()
        for item in listed:
            del self._due[item.folder].unlisted[item]
            self._failures.pop(item.key, None)
        upkeep()

    def _send(self, item: Item, uplink: Uplink, upkeep: Callable[[], None]) -> bool:
        """Returns whether the item is done with."""
        if item.is_clip and item.key not in self._log.listed:  # its listing has just failed
            return True

        def goes_on() -> bool:
            upkeep()
            return not self.is_stale

        parcel = Parcel(self._scratch, item.key)
        if not parcel.is_packed:
            uplink.next_part_size()  # which raises if nothing could be sent today
            # Retention holds a full disk at min_free, so the packed copy has to be allowed below that.
            keep_free = min(usable_min_free(self._config.output.min_free, self._root) // 2, _MOST_KEPT_FREE)
            try:
                self.is_packing = True
                parcel.pack(item, keep_free, upkeep)
            finally:
                self.is_packing = False
        if (stored := parcel.send(self._log.robot, uplink, goes_on)) is None:
            return False
        record: Record = ClipStored(item.key, stored) if item.is_clip else ContinuousStored(item.run, item.name, stored)
        if fingerprint(record) not in self._log.fingerprints:
            self._log.append([record], uplink)
        with contextlib.suppress(FileNotFoundError):
            note_uploaded(item.folder, Uploaded(item.relative, self._location, self._log.robot))
        parcel.remove()
        self._waiting.remove(item)
        self._failures.pop(item.key, None)
        if item.folder in self._due and item in (unsent := self._due[item.folder].unsent):
            unsent.remove(item)
        log.info("uploaded %s (%s)", item.path, formatting.size(sum(file.size for file in stored)))
        return True

    @contextlib.contextmanager
    def _excusing(self, item: Item) -> Iterator[None]:
        """An item that fails waits for a while, and the others go on."""
        try:
            yield
        except (StoreError, DaySpentError):
            raise
        except Exception as error:
            if not (item.path / CLIP_FILE if item.is_clip else item.path).exists():  # retention took it meanwhile
                self._unread.add(item.folder)
                self.is_stale = True
            wait = min(2 * self._failures[item.key][1], _LAST_RETRY) if item.key in self._failures else _FIRST_RETRY
            self._failures[item.key] = time.monotonic() + wait, wait, f"cannot upload {item.path}: {error}"
