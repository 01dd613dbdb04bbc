"""What an event's page shows beyond the index. A part that cannot be read leaves the others standing."""

import contextlib
from collections.abc import Iterator
from typing import Any

from smart_recorder.clips.manifest import Manifest
from smart_recorder.core.errors import DamageError, Error
from smart_recorder.core.typed_json import load_json
from smart_recorder.core.units import SECOND
from smart_recorder.desk.catalog.catalog import Catalog, Entry
from smart_recorder.desk.web import charts, wording
from smart_recorder.previews.files import PREVIEW_VIDEO, SIGNAL, THUMBNAIL, Signals
from smart_recorder.store.layout import MANIFEST

_MAX_CURVES, _MAX_SIGNAL = 8, 1_000_000


def event_facts(catalog: Catalog, entry: Entry, *, is_reachable: bool) -> dict[str, Any]:
    facts: dict[str, Any] = {"manifest": None, "lines": [], "lacks": [], "problems": [], "pictures": []}
    if not entry.clip or not is_reachable:
        return facts
    with _reading(MANIFEST, facts["problems"]):
        manifest = facts["manifest"] = load_json(Manifest, catalog.manifest(entry))
        facts["lacks"] = list(wording.lacks(manifest))
        with _reading(SIGNAL, facts["problems"]), contextlib.suppress(FileNotFoundError):
            facts["lines"] = _lines(catalog.preview(entry, SIGNAL), entry, manifest)
    for name in (THUMBNAIL, PREVIEW_VIDEO):
        with _reading(name, facts["problems"]), contextlib.suppress(FileNotFoundError):
            if catalog.clip_folder(entry):  # which previews it has is known only once they are made
                catalog.preview(entry, name)
            facts["pictures"] += [name] * (name in entry.clip.previews)
    return facts


def _lines(content: bytes, entry: Entry, manifest: Manifest) -> list[charts.Line]:
    """Those of the event's own trigger come first."""
    if len(content) > _MAX_SIGNAL:
        raise DamageError(f"it has more than {_MAX_SIGNAL} bytes")
    curves = sorted(load_json(Signals, content).curves, key=lambda c: c.trigger != entry.event.trigger)
    return [charts.line(curve, (entry.event.time - manifest.begin) / SECOND) for curve in curves[:_MAX_CURVES]]


@contextlib.contextmanager
def _reading(name: str, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        problems.append(f"The clip's {name} is missing.")
    except (Error, OSError, ValueError, OverflowError, RecursionError) as error:
        problems.append(f"The clip's {name} cannot be read: {error}")
