"""Brings the catalog up to date with a store."""

import io
import json
import re
import sqlite3
from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.typed_json import from_json
from smart_recorder.core.units import nanoseconds
from smart_recorder.desk.catalog import db as catalog_db
from smart_recorder.store import layout, limits
from smart_recorder.store.client import Listed, Store

_THREADS = 16
_MAX_DAMAGED_LINES = 1000
_LOG_NAME = re.compile(r"([0-9]{12})\.jsonl")


def later_layouts(folders: Iterable[str]) -> list[str]:
    return [name for name in folders if re.fullmatch(r"v[1-9][0-9]{0,2}", name) and name != layout.ROOT]


def refresh(db: sqlite3.Connection, store: Store) -> list[str]:
    """Returns the problems that are not kept with an origin."""
    top, problems = store.folders(None), []
    if later := later_layouts(top):
        problems.append(
            f"{store.location} holds layout {', '.join(later)}, but this release reads only {layout.ROOT}; "
            "update smart_recorder"
        )
        if layout.ROOT not in top:
            raise InputError(problems[0])
    names = store.folders(layout.LOGS)
    robots = list(filter(layout.is_plain, names))
    problems += [f"{layout.LOGS}/{name[:200]}: it is not a robot's name" for name in names if name not in robots][:20]
    known = catalog_db.progress(db)
    catalog_db.forget(db, known.keys() - set(robots))
    with ThreadPoolExecutor(_THREADS) as pool:
        tails = [known.get(robot, []) for robot in robots]
        for robot, (files, seen) in zip(robots, pool.map(partial(_list_log, store), robots, tails), strict=True):
            if not seen:
                catalog_db.forget(db, [robot])
            problems += _gaps(robot, files)
            _read_log(db, store, pool, robot, files, seen)
        _read_heartbeats(db, store, pool)
    _read_requests(db, store)
    return problems


def _stamp(file: Listed) -> str:
    return f"{file.size} {file.e_tag or file.modified}"


def _number(key: str) -> int:
    return int(key.rpartition("/")[2].partition(".")[0])


def _list_log(store: Store, robot: str, tail: list[list[str]]) -> tuple[list[Listed], int]:
    """The log from its tail on, and how many of those files have been read.

    The tail is the last file that was read, and those after a gap. If it has changed, this is another log.
    """
    prefix = layout.log_prefix(robot)

    def files(after: str | None) -> list[Listed]:
        return [file for file in store.objects(prefix, after=after) if _LOG_NAME.fullmatch(file.key[len(prefix) + 1 :])]

    if tail:
        first = _number(tail[0][0])
        found = files(layout.log_key(robot, first - 1) if first else None)
        if [[file.key, _stamp(file)] for file in found[: len(tail)]] == tail:
            return found, len(tail)
    return files(None), 0


def _gap_places(files: list[Listed]) -> list[int]:
    """The files after which a number is missing."""
    return [n for n in range(len(files) - 1) if _number(files[n + 1].key) != _number(files[n].key) + 1]


def _gaps(robot: str, files: list[Listed]) -> list[str]:
    missing = (layout.log_key(robot, _number(files[n].key) + 1) for n in _gap_places(files)[:20])
    return [f"{key}: this file of the log is missing" for key in missing]


def _fetch(store: Store, limit: int, file: Listed) -> bytes | DamageError:
    try:
        return store.get(file.key, limit=limit)
    except DamageError as error:
        return error


def _read_log(db: sqlite3.Connection, store: Store, pool: Executor, robot: str, files: list[Listed], seen: int) -> None:
    """Each batch is committed with its progress, so a refresh that is cut short goes on from there."""
    first_gap = min(_gap_places(files), default=len(files))
    for start in range(seen, len(files), _THREADS):
        batch = files[start : start + _THREADS]
        for file, content in zip(
            batch, list(pool.map(partial(_fetch, store, limits.MAX_LOG_FILE), batch)), strict=True
        ):
            if isinstance(content, DamageError):
                catalog_db.add_problem(db, robot, str(content))
            else:
                _add_lines(db, robot, file.key, content)
        end = start + len(batch)
        catalog_db.set_progress(db, robot, [[f.key, _stamp(f)] for f in files[min(first_gap, end - 1) : end]])
        catalog_db.commit(db)


def _add_lines(db: sqlite3.Connection, robot: str, key: str, content: bytes) -> None:
    damaged = 0
    for number, line in enumerate(io.BytesIO(content), 1):
        try:
            if len(line) > limits.MAX_RECORD:
                raise DamageError(f"it is over the limit of {limits.MAX_RECORD} bytes")
            if line.strip() and (record := layout.parse_record(line)):
                catalog_db.add_record(db, robot, robot, record)
        except DamageError as error:
            catalog_db.add_problem(db, robot, f"{key}: line {number}: {error}")
            if (damaged := damaged + 1) == _MAX_DAMAGED_LINES:
                return


def _read_heartbeats(db: sqlite3.Connection, store: Store, pool: Executor) -> None:
    files = {
        robot: file
        for file in store.objects(layout.HEARTBEATS)
        if layout.is_plain(name := file.key[len(layout.HEARTBEATS) + 1 :])
        and (robot := name.removesuffix(".json")) != name
    }
    known = {robot: (stamp, time) for robot, stamp, time in db.execute("SELECT robot, stamp, contact FROM heartbeats")}
    db.executemany("DELETE FROM heartbeats WHERE robot = ?", [(robot,) for robot in known.keys() - files.keys()])

    def row(robot: str) -> tuple[object, ...]:
        file, record, problem = files[robot], None, None
        try:
            heartbeat = from_json(layout.Heartbeat, json.loads(store.get(file.key, limit=limits.MAX_HEARTBEAT)))
            record = catalog_db.bounded_heartbeat(heartbeat)
        except (ValueError, RecursionError, DamageError, FileNotFoundError) as error:
            problem = f"{file.key}: it is not a heartbeat ({error})"
        return robot, _stamp(file), nanoseconds(file.modified), record, problem

    changed = [robot for robot, file in files.items() if known.get(robot) != (_stamp(file), nanoseconds(file.modified))]
    db.executemany("REPLACE INTO heartbeats VALUES (?, ?, ?, ?, ?)", list(pool.map(row, changed)))


def _read_requests(db: sqlite3.Connection, store: Store) -> None:
    steps = (tuple(file.key.split("/")[2:]) for file in store.objects(f"{layout.ROOT}/requests"))
    requests = {names for names in steps if len(names) == 2 and all(map(layout.is_plain, names))}
    for robot, key in requests ^ set(db.execute("SELECT origin, key FROM requests")):
        catalog_db.set_requested(db, robot, key, is_requested=(robot, key) in requests)
