"""The name under which a robot writes to one store, and how it finds out that another uses it too."""

import contextlib
import json
import secrets
import socket
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.store import layout
from smart_recorder.store.client import Store
from smart_recorder.uploader.local_runs import digest, plain

_TOKENS_KEPT = 8  # a heartbeat that seemed to fail may still arrive
_MAX_HEARTBEAT = 1 << 20
_RANDOM_DIGITS = 8


class Identity:
    """Each heartbeat has a new random token. One that we did not write shows that a clone of this disk is at work."""

    def __init__(self, folder: Path, root: Path, vehicle: str, used_before: Iterable[str]) -> None:
        """`used_before` has the names in the runs' notes, newest first, in case the state folder was removed."""
        self._path, self._vehicle = folder / "robot.json", vehicle
        machine = socket.gethostname()
        with contextlib.suppress(OSError):
            machine = Path("/etc/machine-id").read_text(errors="replace") or machine
        self._place = digest(machine, str(root))[:4]
        saved = files.read_object(self._path)
        self.robot = str(saved.get("robot", ""))
        self._tokens: list[str] | None = saved["tokens"] if isinstance(saved.get("tokens"), list) else None
        if not layout.is_plain(self.robot):
            ours = (name for name in used_before if name[:-_RANDOM_DIGITS].endswith(f"-{self._place}"))
            self.robot, self._tokens = next(filter(layout.is_plain, ours), ""), None
        if not self.robot:
            self.renew()

    def renew(self) -> None:
        self.robot = f"{plain(self._vehicle, 64)}-{self._place}{secrets.token_hex(_RANDOM_DIGITS // 2)}"
        self._save([])

    def is_ours(self, store: Store) -> bool:
        try:
            token = json.loads(store.get(layout.heartbeat_key(self.robot), limit=_MAX_HEARTBEAT))["token"]
        except (FileNotFoundError, DamageError, ValueError, RecursionError, LookupError, TypeError):
            return True
        if self._tokens is not None and token not in self._tokens:
            return False
        self._tokens = [*(known for known in self._tokens or () if known != token), token]
        return True

    def beat(self, store: Store, heartbeat: layout.Heartbeat) -> None:
        """Call `is_ours` first."""
        token = secrets.token_hex(8)
        self._save([*(self._tokens or ()), token][-_TOKENS_KEPT:])
        store.put(layout.heartbeat_key(self.robot), json.dumps(asdict(replace(heartbeat, token=token))).encode())

    def _save(self, tokens: list[str]) -> None:
        files.replace_text(self._path, json.dumps({"robot": self.robot, "tokens": tokens}))
        self._tokens = tokens
