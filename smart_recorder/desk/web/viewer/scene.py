"""Turns a clip into pieces of a Rerun recording. Its one time line counts from the event."""

import contextlib
import io
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from smart_recorder.clips.manifest import Manifest
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Event
from smart_recorder.core.units import SECOND
from smart_recorder.desk.web.viewer.program import load_rerun
from smart_recorder.desk.web.viewer.telemetry import Plot, plots
from smart_recorder.messages.clouds import CLOUD_TYPE, finite_points, rotate
from smart_recorder.messages.images import preview, to_pixels
from smart_recorder.previews.files import Curve
from smart_recorder.previews.logs import is_paused, log_lines
from smart_recorder.previews.views import Views
from smart_recorder.sources import open_source
from smart_recorder.sources.poses import Poses
from smart_recorder.sources.sensors import sensor_content, sensor_messages, topics_of, unsupported_topics

rr = load_rerun()
views = rr.blueprint

_TIMELINE = "event"
_FIRST_REACH = SECOND // 8
# A browser gives the viewer about 2 GB.
_MAX_POINTS, _MAX_PICTURES, _MAX_SIDE, _MAX_LINES = 25_000_000, 3000, 1280, 50_000
_SPARSE_POINTS = 10_000
_POINT_SIZE = 16  # the bytes of a point in a message, at the least
_HEIGHTS = np.linspace(-2.5, 2.5, 256)  # metres, around the middle of the first cloud
_SHADES = (62, 120, 190), (70, 175, 190), (120, 210, 150), (245, 225, 110), (255, 110, 70)
_PALETTE = np.column_stack(
    [*(np.interp(_HEIGHTS, (-1, 0, 0.7, 1.5, 2.5), part) for part in zip(*_SHADES, strict=True)), np.full(256, 255)]
).astype(np.uint8)


class Scene:
    """The first piece has the moment of the event, and all signals and logs. The others follow from it outwards."""

    def __init__(self, folder: Path, manifest: Manifest, event: Event, curves: list[Curve]) -> None:
        self._source = source = open_source(folder)
        self._manifest = manifest
        self._event = event
        self._curves = curves
        self._views = Views(source)
        self._poses = Poses(source, [channel for channel in source.counts if channel.is_static_tf])
        self._clouds = topics_of(source, CLOUD_TYPE)
        self._cameras = self._views.cameras
        self._moment = min(max(event.time, source.start), source.end)
        self._middles: dict[str, Any] = {}  # of the first cloud in each frame, with its reach
        self._notes = dict.fromkeys(unsupported_topics(source))
        self._period = max(SECOND // 60, (source.end - source.start) * len(self._cameras) // _MAX_PICTURES)
        cloud_bytes = sum(report.bytes for topic, report in manifest.topics.items() if topic in self._clouds)
        self._step = max(1, math.ceil(cloud_bytes / _POINT_SIZE / _MAX_POINTS))
        self.spans = self._spans()

    def notes(self, *, is_sparse: bool) -> list[str]:
        """Says what is not shown as it was recorded."""
        thinning = []
        if is_sparse and self._clouds:
            thinning = [f"This browser has no graphics card, so a cloud shows at most {_SPARSE_POINTS:,} points."]
        elif self._step > 1:
            thinning = [f"Over 1 s from the event, clouds show one point in {self._step}, to fit the browser's memory."]
        return [*self._source.damage, *self._notes, *thinning]

    def piece(self, number: int, *, is_sparse: bool = False) -> bytes:
        """Returns it as an RRD file. A sparse one is for a browser that draws without a graphics card."""
        name = f"{self._event.id} {self._event.time}"
        recording = rr.RecordingStream("smart_recorder", recording_id=name, send_properties=False)
        stream = rr.binary_stream(recording)
        for topic in self._clouds:
            self._add_clouds(recording, topic, *self.spans[number], is_sparse)
        for topic in self._cameras:
            self._add_pictures(recording, topic, *self.spans[number])
        if number == 0:
            self._add_logs(recording)
            recording.send_blueprint(self._layout(self._add_plots(recording)))
        return bytes(stream.read() or b"")

    def _note(self, text: str) -> None:
        self._notes[text] = None

    def _spans(self) -> list[tuple[int, int]]:
        """Seconds without a message get no piece, so a clip whose clock jumped has few."""
        start, end = self._moment - _FIRST_REACH, self._moment + _FIRST_REACH
        seconds = {int(n) for batch in self._source.index(exact=False) for n in np.unique(batch.rows["time"] // SECOND)}
        spans = []
        for second in seconds:
            first, last = second * SECOND, (second + 1) * SECOND - 1
            spans += [(first, min(last, start - 1)), (max(first, end + 1), last)]
        spans.sort(key=lambda span: abs(sum(span) // 2 - self._moment))
        return [(start, end), *(span for span in spans if span[0] <= span[1])]

    def _log(self, recording: Any, path: list[str], time: int, content: Any) -> None:
        recording.set_time(_TIMELINE, duration=np.timedelta64(time - self._event.time, "ns"))
        recording.log(path, content)

    def _add_clouds(self, recording: Any, topic: str, start: int, end: int, is_sparse: bool) -> None:
        """Clouds that /tf_static joins share a view. Any other is shown in its own frame."""
        messages = list(sensor_messages(self._source, topic, (CLOUD_TYPE,), start, end))
        if not messages and start < self._moment < end:  # a slow sensor needs its view too
            everywhere = partial(sensor_messages, self._source, topic, (CLOUD_TYPE,))
            messages = [next(everywhere(self._moment - SECOND), None) or next(everywhere())]
        for message in messages:
            with self._showing(topic):
                cloud = sensor_content(message)
                step = self._step if abs(message.time - self._moment) > SECOND else 1
                table = finite_points(cloud)
                if is_sparse:
                    step = max(step, math.ceil(len(table) / _SPARSE_POINTS))
                table = table[::step]
                points = np.column_stack([table[axis] for axis in "xyz"])
                frame = cloud.header.frame_id.lstrip("/") or topic
                if mount := self._poses.mount(frame):
                    frame = mount.frame
                    points = points @ rotate(np.array(mount.orientation), np.eye(3)) + mount.position
                if len(points) and frame not in self._middles:
                    middle = np.median(points, axis=0)
                    self._middles[frame] = middle, np.quantile(np.linalg.norm(points - middle, axis=1), 0.8)
                heights = points[:, 2] - (self._middles[frame][0][2] if len(points) else 0)
                colours = _PALETTE[((heights - _HEIGHTS[0]) * 255 / np.ptp(_HEIGHTS)).clip(0, 255).astype(np.uint8)]
                content = rr.Points3D(points.astype(np.float32), colors=colours, radii=rr.Radius.ui_points(1))
                self._log(recording, ["clouds", frame, topic], message.time, content)

    def _add_pictures(self, recording: Any, topic: str, start: int, end: int) -> None:
        """Video is decoded here, since not every browser has its codec."""
        for time, content in self._views.thinned(topic, start, end, self._period):
            with self._showing(topic):
                picture = preview(to_pixels(content()))
                picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
                picture.save(file := io.BytesIO(), "jpeg", quality=85)
                image = rr.EncodedImage(contents=file.getvalue(), media_type="image/jpeg")
                self._log(recording, ["cameras", topic], time, image)

    @contextlib.contextmanager
    def _showing(self, topic: str) -> Iterator[None]:
        try:
            yield
        except (InputError, ValueError) as error:
            self._note(f"A message of {topic} cannot be shown: {error}.")

    def _add_logs(self, recording: Any) -> None:
        lines = list(log_lines(self._source, *self._source.span, partial(is_paused, self._manifest)))
        if len(lines) > _MAX_LINES:
            self._note(f"Of {len(lines)} log lines, the {_MAX_LINES} nearest to the event are shown.")
            lines = sorted(lines, key=lambda line: abs(line.time - self._moment))[:_MAX_LINES]
        for line in lines:
            level = {"FATAL": "CRITICAL", "STALE": "WARN", "OK": "INFO"}.get(line.level, line.level)
            self._log(recording, ["logs"], line.time, rr.TextLog(f"{line.name}: {line.text}", level=level))
        for event in self._manifest.events:
            self._log(
                recording, ["logs"], event.time, rr.TextLog(f"{event.trigger}: {event.description}", level="EVENT")
            )

    def _add_plots(self, recording: Any) -> list[str]:
        """Returns their titles."""
        found = [*map(self._plot_of, self._curves), *plots(self._source, self._note)]
        for number, plot in enumerate(found):
            for name, values in plot.lines.items():
                path = ["signals", str(number), name]
                times = rr.TimeColumn(_TIMELINE, duration=(plot.times - self._event.time).astype("timedelta64[ns]"))
                recording.log(path, rr.SeriesLines(names=name, widths=1.5), static=True)
                recording.send_columns(rr.new_entity_path(path), [times], rr.Scalars.columns(scalars=values))
        return [plot.title for plot in found]

    def _plot_of(self, curve: Curve) -> Plot:
        times = self._manifest.begin + (np.array(curve.seconds, float) * SECOND).astype(np.int64)
        topic, _, label = curve.label.rpartition(" · ")
        plot = Plot(f"{curve.trigger}: {label}", times, {f"{topic} {label}": np.array(curve.values, float)})
        if curve.threshold is None:
            return plot
        return replace(plot, lines=plot.lines | {"threshold": np.full(len(times), curve.threshold)})

    def _layout(self, titles: list[str]) -> Any:
        spaces = [self._space(frame, *shape) for frame, shape in self._middles.items()]
        cameras = [views.Spatial2DView(origin=rr.new_entity_path(["cameras", t]), name=t) for t in self._cameras]
        charts = [views.TimeSeriesView(origin=f"signals/{n}", name=title) for n, title in enumerate(titles)]
        above = [views.Grid(*group) for group in (spaces, cameras) if group]
        below = [*([views.Tabs(*charts)] if charts else []), views.TextLogView(origin="logs", name="Logs and events")]
        rows = [views.Horizontal(*row) for row in (above, below) if row]
        return views.Blueprint(
            views.Vertical(*rows, row_shares=[3, 2][-len(rows) :]),
            views.TimePanel(state="collapsed", timeline=_TIMELINE),
            views.BlueprintPanel(state="hidden"),
            views.SelectionPanel(state="hidden"),
            auto_views=False,
        )

    def _space(self, frame: str, middle: Any, reach: float) -> Any:
        behind = middle + np.array([-1.2, 0, 0.8]) * max(reach, 1)
        eye = views.EyeControls3D(position=behind, look_target=middle, eye_up=(0, 0, 1))
        origin = rr.new_entity_path(["clouds", frame])
        return views.Spatial3DView(origin=origin, name=f"Clouds in {frame}", eye_controls=eye, background=(13, 19, 28))
