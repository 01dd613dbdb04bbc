"""The campaigns that a robot has taken. The uploader writes them down, and the trigger node runs them."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError
from smart_recorder.core.typed_json import from_json
from smart_recorder.spool.boot import boot_id

_FILE = Path(".state/campaigns.json")  # below the output folder


@dataclass(frozen=True)
class TakenCampaign:
    """It ends by itself, also with no link: `left` nanoseconds after the moment that the other fields give."""

    order: str
    name: str
    config: str
    left: int
    boot: str
    uptime: int
    date: int

    @classmethod
    def from_now(cls, order: str, name: str, config: str, left: int) -> "TakenCampaign":
        return cls(order, name, config, left, boot_id(), _uptime(), time.time_ns())

    @property
    def remaining(self) -> int:
        """After a reboot only the date can tell. If that has gone back, the campaign waits for the store's clock."""
        elapsed = _uptime() - self.uptime if self.boot == boot_id() else time.time_ns() - self.date
        return self.left - elapsed if elapsed >= 0 else 0


def _uptime() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def running_campaigns(root: Path) -> list[TakenCampaign]:
    try:
        taken = from_json(list[TakenCampaign], files.read_object(root / _FILE).get("campaigns", []))
    except DamageError:  # the uploader writes it again
        return []
    return [campaign for campaign in taken if campaign.remaining > 0]


def write_campaigns(root: Path, campaigns: Sequence[TakenCampaign]) -> None:
    files.replace_text(root / _FILE, json.dumps({"campaigns": list(map(asdict, campaigns))}))
