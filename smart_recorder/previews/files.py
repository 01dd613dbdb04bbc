"""The files of a clip's preview, and what signal.json holds."""

from dataclasses import dataclass

THUMBNAIL = "thumbnail.jpg"
SIGNAL = "signal.json"
PREVIEW_VIDEO = "preview.mp4"


@dataclass(frozen=True)
class Curve:
    """What a trigger watched. `seconds` count from the clip's `begin`."""

    trigger: str
    label: str
    seconds: tuple[float, ...]
    values: tuple[float, ...]
    threshold: float | None = None


@dataclass(frozen=True)
class Signals:
    """The content of signal.json."""

    curves: tuple[Curve, ...] = ()
