"""Keeps an upload going: takes turns with other uploaders, retries, and says how it is doing."""

import contextlib
import json
import logging
import random
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from smart_recorder import __version__
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import Error, InputError
from smart_recorder.core.redaction import without_url_credentials
from smart_recorder.core.units import SECOND
from smart_recorder.runs.uploads import HEALTH_FILE, UPLOAD_STATUS_FILE, UploadStatus, read_status
from smart_recorder.store.client import Store, StoreError
from smart_recorder.store.layout import Heartbeat
from smart_recorder.uploader.local_runs import UPLOAD_STATE
from smart_recorder.uploader.session import UploadSession
from smart_recorder.uploader.uplink import DaySpentError, Uplink, today

log = logging.getLogger(__name__)

# In seconds.
_LOOK_PERIOD = 2.0
_REQUEST_PERIOD = 15.0
_HEARTBEAT_PERIOD, _QUICKEST_HEARTBEAT = 60.0, 5.0
_FIRST_RETRY, _LAST_RETRY = 0.5, 60.0
_HEALTH_LIFE = 300
_STOP_CHECK = 0.5

_ATTEMPTS = 4  # in a row that send nothing, after which `upload` gives up


class _StoppedError(BaseException):
    """No handler of a clip's errors may catch it."""


class Uploader:
    """`root` keeps the state. Without `runs`, it follows the folders in `root`. `sees_all` says it has no others."""

    def __init__(
        self,
        root: Path,
        config: Config,
        runs: Sequence[Path] | None = None,
        should_stop: Callable[[], bool] = lambda: False,
        *,
        sees_all: bool = True,
    ) -> None:
        if not config.upload.to:
            raise InputError("the config has no upload.to, which names the store")
        self.status = UploadStatus()
        self.problems: list[str] = []
        self._root, self._config, self._runs, self._should_stop = root, config, runs, should_stop
        self._to, self._name = config.upload.to, secrets.token_hex(8)
        self._session: UploadSession | None = None
        self._uplink: Uplink | None = None
        self._is_connected = False
        self._error = self._spent_day = ""
        self._failures = self._steps = 0
        self._last_success: int | None = None
        self._looked = self._asked = self._beaten = self._retry_at = -float("inf")
        self._told: tuple[object, ...] = ()
        self._held_news, self._sees_all = 0, sees_all

    @property
    def sent(self) -> int:
        return self._uplink.sent if self._uplink else 0

    @property
    def on_request(self) -> int:
        """The clips that go whole only if they are asked for."""
        return self._session.on_request if self._session else 0

    def run_once(self) -> bool:
        """Returns whether all is sent. Otherwise `problems` says why not."""
        while True:
            self._turn(is_last=True)
            if self._is_connected or self._failures >= _ATTEMPTS:
                return not self.problems
            self._sleep(self._retry_at - time.monotonic())

    def run_until_stopped(self) -> None:
        with contextlib.suppress(_StoppedError):
            while True:
                try:
                    self._turn()
                except (OSError, Error) as error:  # of the disk, which may be full, or the folder may be gone
                    self._session = None
                    self._fail(error)
                    self._report()
                    self._sleep(self._retry_at - time.monotonic())
                to_retry = _LOOK_PERIOD if self._is_connected else self._retry_at - time.monotonic()
                self._sleep(min(to_retry, _LOOK_PERIOD))

    def _turn(self, *, is_last: bool = False) -> None:
        """Until there is nothing to do, or the store fails."""
        with self._locked():
            if self._session is None:
                self._session = UploadSession(self._root, self._runs, self._config, without_url_credentials(self._to))
                self._is_connected, self.status = False, UploadStatus()
                self._last_success = self._last_success or read_status(self._root).last_success
            session = self._session
            try:
                if self._is_connected or time.monotonic() >= self._retry_at:
                    self._work(session, is_last=is_last)
            except StoreError as error:
                self._fail(error)
            if not self._is_connected:
                session.look()
                with contextlib.suppress(StoreError):
                    if session.is_stale:
                        session.plan()
                self._report()

    def _work(self, session: UploadSession, *, is_last: bool) -> None:
        uplink = self._connect(session)
        session.look()
        while True:
            if session.is_stale:
                session.plan()
                if self._sees_all:
                    session.drop_parcels()
                self._report()
            self._upkeep()
            if session.is_stale:
                continue
            if not session.has_work or self._is_held(session):
                break
            try:
                session.step(uplink, self._upkeep)
                self._spent_day = ""
            except DaySpentError:
                self._spent_day, self._held_news = today(), session.news
            self._report()
        if is_last:
            self._error = ""
            self._beat(session, uplink.store)
            session.read_requests(uplink.store)
        self._error, self._failures = "", 0
        self._report()

    def _is_held(self, session: UploadSession) -> bool:
        """A day that has no room for clips may still have some for a new event."""
        return self._spent_day == today() and session.news == self._held_news

    def _connect(self, session: UploadSession) -> Uplink:
        if not self._uplink or not self._is_connected:
            store = Store(self._to, to_upload=True)
            self._uplink = self._uplink or Uplink(
                store, self._config.upload, self._root / UPLOAD_STATE / "sent.json", self._sleep
            )
            session.connect(store)
            self._is_connected, self._asked, self._beaten = True, time.monotonic(), -float("inf")
        return self._uplink

    def _upkeep(self) -> None:
        """Also called in the middle of a long job, so it only notes what is new."""
        self._sleep(0)
        session, uplink, now = self._session, self._uplink, time.monotonic()
        if not session or not uplink:
            return
        if uplink.steps != self._steps:
            self._steps, self._failures, self._error, self._last_success = uplink.steps, 0, "", time.time_ns()
        if now - self._looked >= _LOOK_PERIOD:
            self._looked = now
            session.look()
            self._report()
        if session.is_packing and now < self._retry_at:
            return
        try:
            if now - self._asked >= (_REQUEST_PERIOD if "://" in self._to else _LOOK_PERIOD):
                self._asked = now
                session.read_requests(uplink.store)
            has_news = self._told != self._news() and now - self._beaten >= _QUICKEST_HEARTBEAT
            if has_news or now - self._beaten >= _HEARTBEAT_PERIOD:
                self._beat(session, uplink.store)
        except StoreError as error:
            if not session.is_packing:  # or a poor link would keep a large clip from ever being packed
                raise
            self._error, self._retry_at = str(error), time.monotonic() + _LAST_RETRY

    def _news(self) -> tuple[object, ...]:
        return not self.status.backlog_bytes, self.status.lost_clips, self.status.error

    def _beat(self, session: UploadSession, store: Store) -> None:
        self._beaten = time.monotonic()
        if not session.is_ours(store):
            raise StoreError(f"{store.location} was emptied, or another robot writes to it as {session.identity.robot}")
        if not session.has_work:
            self._error, self._last_success = "", time.time_ns()
        self._report()
        health = files.read_object(self._root / HEALTH_FILE)
        if not isinstance(health.get("time"), int) or abs(time.time_ns() - health["time"]) > _HEALTH_LIFE * SECOND:
            health = {}
        state, message = (without_url_credentials(str(health.get(key, ""))) for key in ("state", "message"))
        facts = __version__, state, message, health.get("free_disk"), self.status
        session.identity.beat(store, Heartbeat(session.vehicle, time.time_ns(), *facts))
        self._told = self._news()

    def _fail(self, error: Exception) -> None:
        if self._uplink and self._uplink.steps != self._steps:
            self._steps, self._failures = self._uplink.steps, 0
        wait = min(_FIRST_RETRY * 2 ** min(self._failures, 20), _LAST_RETRY)
        self._retry_at = time.monotonic() + wait * random.uniform(0.5, 1)  # a fleet must not come back all at once
        self._is_connected, self._error, self._failures = False, str(error), self._failures + 1

    def _report(self) -> None:
        session, before = self._session, self.problems
        held = [str(DaySpentError())] if session and session.has_work and self._spent_day == today() else []
        self.problems = [*filter(None, [self._error]), *held, *(session.problems if session else ())]
        if self._runs is None:
            for problem in set(self.problems).difference(before):
                log.warning("upload: %s", problem)
        error = next(iter(self.problems), "")
        status = replace(session.status() if session else self.status, last_success=self._last_success, error=error)
        path = self._root / UPLOAD_STATUS_FILE
        if status != self.status or not path.exists():
            self.status = status
            with contextlib.suppress(OSError):  # uploading is what makes room on a full disk
                files.replace_text(path, json.dumps(asdict(status)))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The lock file names its last holder. If that was another, or it was removed, the session is out of date."""
        path, has_waited = self._root / UPLOAD_STATE / "lock", False
        files.make_folder(path.parent)
        while not (lock := files.try_lock(path)):
            if not has_waited:
                log.info("waiting for another uploader of %s", self._root)
            has_waited = True
            self._sleep(0.2)
        with lock:
            if path.read_bytes() != self._name.encode():
                self._session = None
                path.write_text(self._name)
            yield

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._should_stop():
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, _STOP_CHECK))
        raise _StoppedError
