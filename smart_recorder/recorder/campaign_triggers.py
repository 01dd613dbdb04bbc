"""The triggers of the campaigns that the uploader has taken, as a trigger node follows them."""

import contextlib
import logging
from pathlib import Path
from typing import IO

from smart_recorder.config.campaign import fitted_triggers
from smart_recorder.config.schema import Config
from smart_recorder.core import files
from smart_recorder.core.errors import InputError
from smart_recorder.runs.campaigns import running_campaigns
from smart_recorder.triggers.spec import TriggerSpec

log = logging.getLogger(__name__)


class CampaignTriggers:
    """Of several trigger nodes, the one that holds the lock runs them."""

    def __init__(self, root: Path) -> None:
        self.specs: tuple[TriggerSpec, ...] = ()
        self._root = root
        self._lock: IO[bytes] | None = None
        self._fitted_for: tuple[dict[str, str], Config | None] = {}, None

    def update(self, config: Config) -> bool:
        """Checks each campaign again, since the config may have changed. Returns whether `specs` has."""
        obeys = config.upload.to and "campaign" in config.upload.orders
        texts = {campaign.name: campaign.config for campaign in running_campaigns(self._root)} if obeys else {}
        if texts and not self._lock:
            with contextlib.suppress(OSError):
                self._lock = files.try_lock(self._root / ".state/campaigns.lock")
        texts = texts if self._lock else {}
        if (texts, config) == self._fitted_for:
            return False
        for name in self._fitted_for[0].keys() - texts.keys():
            log.info("campaign %s has ended", name)
        self._fitted_for = texts, config
        before, self.specs = self.specs, ()
        for name, text in texts.items():
            try:
                self.specs += fitted_triggers(name, text, config)
                log.info("campaign %s is running", name)
            except InputError as error:
                log.warning("campaign %s is not run: %s", name, error)
        return bool(before or self.specs)
