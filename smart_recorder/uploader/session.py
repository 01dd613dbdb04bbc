"""Sends what one folder of runs owes to one store, a step at a time, the most urgent first."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from smart_recorder.config.limits import usable_min_free
from smart_recorder.config.schema import Config
from smart_recorder.core import files, formatting
from smart_recorder.core.backoff import Backoff
from smart_recorder.core.errors import DamageError, Error
from smart_recorder.runs.contents import Item, digest, read_run
from smart_recorder.runs.layout import CLIPS, UPLOADED_FILE
from smart_recorder.runs.uploads import Uploaded, UploadStatus, forget_uploaded, note_uploaded, read_uploaded
from smart_recorder.runs.walker import check_size, is_run, subfolders
from smart_recorder.runs.watch import RunWatch
from smart_recorder.store import layout
from smart_recorder.store.client import Store, StoreError
from smart_recorder.store.layout import ClipListed, ClipLost, ClipStored, ContinuousStored, Record, StoredFile
from smart_recorder.uploader.backlog import Backlog
from smart_recorder.uploader.comparison import Comparison, Pending
from smart_recorder.uploader.identity import Identity, noted_names
from smart_recorder.uploader.listings import Listings
from smart_recorder.uploader.packed_clip import PackedClip, is_damaged, packed_clips
from smart_recorder.uploader.robot_log import RECORDS_A_FILE, RobotLog, fingerprint
from smart_recorder.uploader.state import UPLOAD_STATE
from smart_recorder.uploader.store_folder import StoreFolder, StoreGoneError
from smart_recorder.uploader.uplink import DaySpentError, Uplink
from smart_recorder.uploader.vehicle import vehicle_of_old_events, vehicle_of_runs

log = logging.getLogger(__name__)

_LISTING_TIME = 2.0  # seconds of previews that share a log file
_AUDIT_PERIOD = 24 * 3600.0
_MOST_KEPT_FREE = 250 * 10**6

Upkeep = Callable[[], None]


class UploadSession:
    """All that it knows can be read again from the disk and the store, so after any doubt another is made."""

    def __init__(self, root: Path, runs: Sequence[Path] | None, config: Config, location: str) -> None:
        self.is_stale = True  # whether `plan` has something new to consider
        self.is_packing = False
        self.damage: list[str] = []  # of what this session has sent only in part
        self._root = root
        self._runs = runs
        self._config = config
        self._location = location
        self._state = root / UPLOAD_STATE / digest(location)
        files.make_folder(self._state)
        self.vehicle = vehicle_of_runs(self._newest_runs(), config)
        self.identity = Identity(self._state, root, self.vehicle, noted_names(self._newest_runs(), location))
        self._store: Store | None = None
        self._is_gone = False
        self._requests: set[str] = set()
        self._still_damaged: set[str] = set()
        self._open_log()
        self._folder = None
        if "://" not in location:
            was_used = bool(self._log.last) or any(noted_names(self._newest_runs(), location))
            self._folder = StoreFolder(location, self._state, was_used=was_used)

    def _open_log(self) -> None:
        self._log = RobotLog(self.identity.robot, self._state)
        self._earlier_logs: dict[str, RobotLog] = {}
        self._listings = Listings(self._config)
        self.backlog = Backlog(self._root, self._config, self._log)
        self._audits = Backoff(first=60.0, longest=_AUDIT_PERIOD)
        self._is_audited = False
        self._audit_error = ""
        self._read_runs_anew()

    def _read_runs_anew(self) -> None:
        self._watch = RunWatch(self._root, self._runs)
        self._changed_runs = set(self.backlog.runs)

    def _newest_runs(self) -> list[Path]:
        return sorted(subfolders(self._root) if self._runs is None else self._runs, reverse=True)

    @property
    def has_work(self) -> bool:
        return bool(self.untold or self.backlog.uploads)

    @property
    def log_files(self) -> int:
        return self._log.last

    @property
    def untold(self) -> int:
        """How many records and listings wait."""
        return len(self.backlog.records) + len(self.backlog.listings)

    @property
    def problems(self) -> list[str]:
        return list(filter(None, [self._audit_error, *self.backlog.problems]))

    def status(self) -> UploadStatus:
        waiting = self.backlog.pending_uploads.values()
        unsent = {item.key for pending in self.backlog.runs.values() for item in pending.uploads}
        logs = self._log, *self._earlier_logs.values()
        stored = {key for one in logs for key in one.stored if key not in unsent or one.has_clip(key)}
        newly_lost = [record for record in self.backlog.records if isinstance(record, ClipLost)]
        return UploadStatus(
            backlog_clips=len([item for item in waiting if item.is_clip]),
            backlog_bytes=sum(item.size for item in waiting),
            uploaded_clips=len(stored),
            lost_clips=len(self._log.lost) + len(newly_lost),
        )

    # Learning what the store has.

    def connect(self, to: str) -> Store:
        """Call it before the first step, and after each error of the store."""
        self.check_folder()
        store = Store(to, to_upload=True)
        self.read_requests(store)  # first, since only a listing tells a missing bucket from a missing key
        if not self.identity.is_ours(store) or self._log.is_erased_from(store):
            self.identity.renew()
            log.warning("the store was emptied or a clone uses this robot's name, so it is now %s", self.identity.robot)
            self._open_log()
        last = self._log.last
        try:
            self._log.catch_up(store)
        finally:
            if self._log.last != last:
                self._changed_runs.update(self.backlog.runs)
        if not self._log.ends_in(store):
            self._call_for_audit()
        store.remove_drafts(layout.parts_prefix(self._log.robot))
        if self._folder:
            self._folder.remember_mount()
        self._store = store
        self._is_gone = False
        self.is_stale = True
        return store

    def check_folder(self) -> None:
        try:
            if self._folder:
                self._folder.check(self._log.robot)
        except StoreGoneError:
            if not self._is_gone:
                self._forget_uploaded_clips()
            raise

    def _forget_uploaded_clips(self) -> None:
        """Makes retention take them for only copies, until an audit finds them again."""
        for run in self._newest_runs():
            with contextlib.suppress(OSError, DamageError):
                paths = {note.path for note in read_uploaded(run) if note.store == self._location}
                if clips := {path for path in paths if path.startswith(f"{CLIPS}/")}:
                    forget_uploaded(run, self._location, clips)
        self._call_for_audit()
        self._is_gone = True

    def is_ours(self, store: Store) -> bool:
        self.check_folder()
        return self.identity.is_ours(store) and self._log.ends_in(store)

    def read_requests(self, store: Store) -> None:
        """A request is only ever compared with the keys of our own clips."""
        robot = self._log.robot
        prefix = layout.request_prefix(robot)
        requests = {listed.key.removeprefix(f"{prefix}/") for listed in store.objects(prefix)}
        new = requests - self._requests
        self._requests = requests
        if new:
            self.is_stale = True
        if new & self._log.stored:  # a desk could not get it
            self._call_for_audit()
        for key in filter(self._is_answered, requests):
            with contextlib.suppress(StoreError):  # a robot need not be allowed to delete
                store.delete(layout.request_key(robot, key))

    def _is_answered(self, key: str) -> bool:
        if key not in self._log.stored or key not in self._log.listed:
            return key in self._log.lost
        return self._is_audited and (self._log.has_clip(key) or not self.backlog.is_on_robot(self._log.listed[key]))

    def _call_for_audit(self) -> None:
        self._is_audited = False
        self._audits.reset()

    def audit_if_due(self, uplink: Uplink) -> None:
        """Compares the log with the objects that the store still has. If that fails, uploads go on."""
        if not self._audits.is_due(time.monotonic()):
            return
        try:
            self._log.find_expired(uplink.store)
            for key, content in self._log.damaged_files(uplink.store):
                log.warning("%s was lost or damaged in the store, so it is written again", key)
                uplink.put(key, content)
        except StoreError as error:
            self._audit_error = str(error)
            self._audits.fail(time.monotonic())
        else:
            self._audit_error = ""
            self._is_audited = True
            self._audits.reset()
            self._audits.retry_at = time.monotonic() + _AUDIT_PERIOD
        self._earlier_logs = {}
        self._read_runs_anew()
        self.look()

    def _earlier_log(self, robot: str) -> RobotLog:
        """Returns the log of a name that the robot had before. It may be a clone's now, so it is never mended."""
        if not layout.is_plain(robot):
            return self._log
        if robot not in self._earlier_logs:
            earlier = RobotLog(robot, self._state)
            if self._store:
                if any(earlier.damaged_files(self._store)):
                    earlier = earlier.forgotten()
                earlier.catch_up(self._store)
                earlier.find_expired(self._store)
            self._earlier_logs[robot] = earlier
        return self._earlier_logs[robot]

    # Learning what the robot has.

    def look(self) -> None:
        self._changed_runs.update(self._watch.changed())
        if self._changed_runs or self.backlog.is_retry_due:
            self.is_stale = True

    def plan(self) -> None:
        for folder in sorted(self._changed_runs):
            if pending := self._compare(folder):
                self.backlog.runs[folder] = pending
            else:
                self.backlog.runs.pop(folder, None)
            self._changed_runs.discard(folder)
        self.backlog.plan(self._requests)
        self.is_stale = False

    def _compare(self, folder: Path) -> Pending:
        pending = Pending()
        try:
            if is_run(folder):
                _drop_oversized_notes(folder)
                run = read_run(folder, self._root)
                comparison = Comparison(run, self._location, self._log, self._earlier_log)
                vehicle = vehicle_of_old_events(run, self._config, self._state)
                pending = comparison.pending(vehicle, continuous=self._config.upload.continuous)
                if self._store:
                    comparison.correct_notes(pending, is_audited=self._is_audited)
        except StoreError:
            raise
        except (OSError, Error, MemoryError) as error:
            pending.problems.append(f"cannot use {folder}: {_cause(error)}")
        pending.uploads = [item for item in pending.uploads if not self._is_known_damaged(item)]
        return pending

    def _is_known_damaged(self, item: Item) -> bool:
        return item.key in self._still_damaged and self._log.has_clip(item.key)

    def drop_packed_clips(self) -> None:
        """Removes those that no longer wait. Only a session that sees all the runs can tell."""
        for key, packed in packed_clips(self._root).items():
            if key not in self.backlog.pending_uploads:
                packed.remove()

    # Sending.

    def step(self, uplink: Uplink, upkeep: Upkeep) -> None:
        """`upkeep` is called often. If it leaves the plan stale, a long upload makes way."""
        self.check_folder()
        if self.backlog.records:
            self._send_records(uplink)
        elif self.backlog.listings:
            self._send_listings(uplink)
        else:
            item = self.backlog.uploads[0]
            with self._setting_aside(item):
                if not self._send_upload(item, uplink, upkeep):
                    return
            self.backlog.uploads.popleft()

    def _send_records(self, uplink: Uplink) -> None:
        records = self.backlog.records[:RECORDS_A_FILE]
        if isinstance(records[-1], ClipListed):  # its ClipLost goes with it
            records = self.backlog.records[: RECORDS_A_FILE + 1]
        uplink.check_allowance(len(layout.log_file(records)))
        self._log.append(records, uplink)
        self.backlog.mark_told(records)
        for record in records:
            if isinstance(record, ClipLost):
                log.warning("the clip %s was deleted before it was uploaded", self._log.listed[record.key].name)

    def _send_listings(self, uplink: Uplink) -> None:
        deadline = time.monotonic() + _LISTING_TIME
        listed: list[Item] = []
        records: list[Record] = []
        while self.backlog.listings and time.monotonic() < deadline and len(records) < RECORDS_A_FILE:
            item = self.backlog.listings[0]
            try:
                with self._setting_aside(item):
                    listing = self._listings.send(item, self._log.robot, uplink)
                    damage = self._log.listed.get(item.key, listing).damage  # of the parts that are still there
                    records += [_with_damage(listing, damage), *self.backlog.events_of(item)[:RECORDS_A_FILE]]
                    listed.append(item)
            except DaySpentError:
                if not records:
                    raise
                break
            self.backlog.listings.popleft()
            if self._listings.had_breaks:  # on a poor link, no clip waits for the next one's preview
                break
        if records:
            self._log.append(records, uplink)
            self._listings.forget()
        for item in listed:
            self.backlog.mark_listed(item, untold_events=self.backlog.events_of(item)[RECORDS_A_FILE:])
            if self._log.has_clip(item.key):  # only its manifest was gone
                self._changed_runs.add(item.folder)
                self.is_stale = True

    def _send_upload(self, item: Item, uplink: Uplink, upkeep: Upkeep) -> bool:
        """Returns whether the item is done with."""
        if not self.backlog.is_due(item.key):  # its listing has just failed
            return True
        if self._log.has_clip(item.key) and is_damaged(item, upkeep):
            log.warning("%s is still damaged, and what is readable of it is in the store", item.path)
            self._still_damaged.add(item.key)
            self.backlog.mark_sent(item)
            return True

        def goes_on() -> bool:
            upkeep()
            self.check_folder()
            return not self.is_stale

        packed = PackedClip(self._root, item.key)
        if not packed.is_packed:
            uplink.next_part_size()  # which raises if nothing could be sent today
            self._pack(item, packed, upkeep)
            self.check_folder()
        stored = packed.send(self._log.robot, uplink, goes_on)
        if stored is None:
            return False
        self._record_upload(item, stored, packed.damage, uplink)
        packed.remove()
        self.backlog.mark_sent(item)
        log.info("uploaded %s (%s)", item.path, formatting.size(sum(file.size for file in stored)))
        return True

    def _pack(self, item: Item, packed: PackedClip, upkeep: Upkeep) -> None:
        # Retention holds a full disk at min_free, so the packed copy has to be allowed below that.
        keep_free = min(usable_min_free(self._config.output.min_free, self._root) // 2, _MOST_KEPT_FREE)
        self.is_packing = True
        try:
            packed.pack(item, keep_free, upkeep)
        finally:
            self.is_packing = False

    def _record_upload(
        self, item: Item, stored: tuple[StoredFile, ...], damage: tuple[str, ...], uplink: Uplink
    ) -> None:
        if item.is_clip:
            records: list[Record] = [ClipStored(item.key, stored)]
            listing = self._log.listed[item.key]
            if damage != listing.damage:
                records.insert(0, _with_damage(replace(listing, complete=item.complete), damage))
            self._log.append(records, uplink)
        else:
            record = ContinuousStored(item.run, item.name, stored, damage)
            if (item.run, item.name) not in self._log.continuous or fingerprint(record) not in self._log.fingerprints:
                self._log.append([record], uplink)
        if damage:
            self.damage.append(f"only what is readable of {item.path} is uploaded: {damage[0]}")
            if self._runs is None:  # `upload` prints it
                log.warning("%s", self.damage[-1])
        if damage and item.is_clip:  # the fault may pass, so retention goes on taking it for an only copy
            self._still_damaged.add(item.key)
            return
        note = Uploaded(item.relative, self._location, self._log.robot, key=item.key, damaged=bool(damage))
        with contextlib.suppress(FileNotFoundError):
            note_uploaded(item.folder, note)

    @contextlib.contextmanager
    def _setting_aside(self, item: Item) -> Iterator[None]:
        """Lets an item that fails wait for a while, so that the others go on."""
        try:
            yield
        except (StoreError, DaySpentError):
            raise
        except Exception as error:
            self.backlog.set_aside(item, _cause(error))
            if not item.path.exists():  # retention took it meanwhile
                self._changed_runs.add(item.folder)
                self.is_stale = True


def _drop_oversized_notes(run: Path) -> None:
    """Makes way for new notes, which the log gives."""
    try:
        check_size(run / UPLOADED_FILE)
    except DamageError as error:
        log.warning("%s, so it is written anew", error)
        (run / UPLOADED_FILE).unlink()


def _with_damage(listing: ClipListed, damage: tuple[str, ...]) -> ClipListed:
    return replace(listing, damage=damage, complete=listing.complete and not damage)


def _cause(error: Exception) -> str:
    return "there is too little memory to read it" if isinstance(error, MemoryError) else str(error)
