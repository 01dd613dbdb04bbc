"""Sends a clip's manifest and preview."""

import json
import logging
from collections import Counter
from dataclasses import asdict

from smart_recorder.clips.layout import CLIP_FILE
from smart_recorder.clips.manifest import Manifest
from smart_recorder.config.schema import Config
from smart_recorder.core.errors import DamageError, Error
from smart_recorder.runs.contents import Item
from smart_recorder.store import layout, limits
from smart_recorder.uploader.uplink import Uplink

log = logging.getLogger(__name__)

_ATTEMPTS = 5  # after which a preview that a poor link cannot carry stops holding everything up


class Listings:
    """It remembers what has arrived until the log names it, so that a break repeats only one file."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._unsent: dict[str, dict[str, bytes]] = {}  # by a clip's key and a file's name
        self._sent: dict[str, list[str]] = {}
        self._attempts = Counter[tuple[str, str]]()

    def send(self, item: Item, robot: str, uplink: Uplink) -> layout.ClipListed:
        if item.key not in self._unsent:
            limits.check_value("run", item.run)
            limits.check_value("priority", item.priority)
            manifest = _stand_in_manifest(item) if item.damage else (item.path / CLIP_FILE).read_bytes()
            if len(manifest) > limits.MAX_MANIFEST:
                raise DamageError(f"its {CLIP_FILE} is over the limit of {limits.MAX_MANIFEST} bytes")
            uplink.check_allowance(len(manifest))
            self._unsent[item.key] = {layout.MANIFEST: manifest, **self._previews(item)}
        unsent, sent = self._unsent[item.key], self._sent.setdefault(item.key, [])
        if unsent:
            uplink.check_allowance(sum(map(len, unsent.values())))
        for name, content in list(unsent.items()):
            self._attempts[item.key, name] += 1
            if name == layout.MANIFEST or self._attempts[item.key, name] <= _ATTEMPTS:
                uplink.put(layout.clip_file_key(robot, item.key, name), content, is_preview=True)
                sent.append(name)
            del unsent[name]
        previews = tuple(name for name in sent if name != layout.MANIFEST)
        return layout.ClipListed(item.key, item.run, item.name, item.priority, item.size, item.complete, previews)

    @property
    def had_breaks(self) -> bool:
        return max(self._attempts.values(), default=0) > 1

    def forget(self) -> None:
        self._unsent.clear()
        self._sent.clear()
        self._attempts.clear()

    def _previews(self, item: Item) -> dict[str, bytes]:
        if item.damage:
            return {}
        try:
            from smart_recorder.previews.clip import make_previews  # late, so that an idle uploader stays small

            return make_previews(item.path, self._config)
        except (ImportError, Error, MemoryError) as error:  # the clip matters more
            log.warning("%s goes without its previews: %s", item.path, error)
            return {}


def _stand_in_manifest(item: Item) -> bytes:
    """Returns what the run's list of events says of a clip whose own manifest cannot be read."""
    manifest = Manifest(
        name=item.name,
        begin=item.begin,
        end=max((event.end for event in item.events), default=item.begin),
        complete=False,
        priority=item.priority,
        events=list(item.events),
        topics={},
        files=[],
    )
    return json.dumps(asdict(manifest)).encode()
