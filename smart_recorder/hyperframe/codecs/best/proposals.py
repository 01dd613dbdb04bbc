"""Ways in which a sensor may have computed its columns. None need be right: the fitting keeps what pays."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Protocol

import numpy as np

from smart_recorder.hyperframe.chunks import Bytes
from smart_recorder.hyperframe.codecs.best import kernels
from smart_recorder.hyperframe.codecs.best.beam_finding import find_fan, find_period
from smart_recorder.hyperframe.codecs.best.beams import Singles, beam_offsets, fit_beams
from smart_recorder.hyperframe.codecs.best.columns import Column, Grid
from smart_recorder.hyperframe.codecs.best.integers import Unsigned, signed
from smart_recorder.hyperframe.codecs.best.lattices import find_bases, find_step, plausible_steps
from smart_recorder.hyperframe.codecs.best.plan import BEAM_ROLE, HELPER, INVALID_ROLE, Step, read_column
from smart_recorder.hyperframe.codecs.best.predictors import (
    KEEP_INVALID,
    MAX_BEAMS,
    SWEPT,
    Beam,
    Lattice,
    Linear,
    Pinhole,
    Predictor,
    Product,
    Spherical,
    Sweep,
)
from smart_recorder.hyperframe.codecs.best.sweep import MOVES, Rows, find_moves
from smart_recorder.hyperframe.codecs.best.sweep_fitting import fit_sweep
from smart_recorder.hyperframe.codecs.best.table import POSITION, Floats, Indexes, Table

_BEAM_NAMES = "ring", "channel", "line", "laser_id", "beam", "layer"
_DISTANCE_NAMES = "distance", "range"
_MIN_POINTS = 200
_MAX_PROBED = 12_000
_FINE_GRID = 0.0005  # metres; for points that lie on no grid


@dataclass(frozen=True)
class Draft:
    """A plan in the making, with its series for the message that it is fitted to."""

    items: Bytes
    grid: Grid
    table: Table
    steps: list[Step] = field(default_factory=list)
    cost: float = 0.0

    @property
    def remaining(self) -> list[Column]:
        taken = {step.offset for step in self.steps}
        return [column for column in self.grid.columns if column.offset not in taken]

    def find(self, *names: str) -> Column | None:
        return next((column for column in self.grid.columns if column.name in names), None)

    def series_of(self, column: Column) -> int:
        return 1 + [step.offset for step in self.steps].index(column.offset)

    def bits(self, column: Column) -> Unsigned:
        return read_column(self.items, self.table, column.offset, column.size)

    def floats(self, column: Column) -> Floats:
        return self.bits(column).view(f"<f{column.size}").astype(np.float64)

    def valid(self) -> Indexes:
        return np.arange(self.table.count) if self.table.invalid is None else np.flatnonzero(~self.table.invalid)

    def beams(self) -> tuple[Indexes, int]:
        beam = np.zeros(self.table.count, np.intp) if self.table.beam is None else self.table.beam.astype(np.intp)
        return beam, int(beam.max()) + 1

    def fill(self, values: Unsigned) -> int:
        """The commonest value at invalid points."""
        if self.table.invalid is None or not self.table.invalid.any():
            return 0
        kinds, counts = np.unique(values[self.table.invalid][:_MAX_PROBED], return_counts=True)
        return int(kinds[counts.argmax()])


class Judge(Protocol):
    def complete(self, draft: Draft, columns: Iterable[Column]) -> Draft: ...

    def extend(self, draft: Draft, options: Sequence[Step]) -> Draft: ...

    def accept(self, draft: Draft, step: Step) -> Draft: ...


def coordinates(draft: Draft) -> list[Column]:
    found = [draft.find(name) for name in "xyz"]
    return [column for column in found if column] if all(column and column.is_float for column in found) else []


def _singles(items: Bytes, table: Table, column: Column) -> Singles:
    return read_column(items, table, column.offset, column.size).view(f"<f{column.size}").astype(np.float32, copy=False)


def roles(draft: Draft) -> Iterator[Step]:
    """The series that tell a point's beam, and whether it is invalid."""
    grid, axes = draft.grid, coordinates(draft)
    beam = draft.find(*_BEAM_NAMES)
    if beam and not beam.is_float and 0 < draft.bits(beam).max() < MAX_BEAMS:
        if beam.size <= 2:
            yield Step(beam.size, beam.offset, BEAM_ROLE)
        else:
            yield Step(2, role=BEAM_ROLE, derive=lambda items, table: read_column(items, table, beam.offset, 2))
    elif axes and 1 < min(grid.rows, grid.width) <= MAX_BEAMS // 8:  # an organised cloud has a line for each beam
        by_row = grid.rows <= grid.width

        def line(_: Bytes, table: Table) -> Unsigned:
            row, column = np.divmod(table.series[POSITION], np.uint32(table.width))
            return (row if by_row else column).astype(np.uint8)

        yield Step(1, role=BEAM_ROLE, derive=line)

    depth = [column for column in grid.columns if grid.is_image and len(grid.columns) == 1 and column.size > 1]

    def invalid(items: Bytes, table: Table) -> Unsigned:
        if axes or depth[0].is_float:
            size = reduce(np.add, (np.abs(_singles(items, table, column)) for column in axes or depth))
            is_valid = (size > 0) & (size < np.inf)
        else:
            is_valid = read_column(items, table, depth[0].offset, depth[0].size) != 0
        return np.logical_not(is_valid).view(np.uint8)

    if axes or depth:
        yield Step(1, role=INVALID_ROLE, derive=invalid)


def unnamed_beams(draft: Draft) -> Iterator[Step]:
    """Series that may tell a point's beam, for a cloud that has none yet."""
    axes, rows = coordinates(draft), draft.valid()
    if not axes or draft.table.beam is not None or len(rows) < _MIN_POINTS:
        return
    points = np.array([draft.floats(axis) for axis in axes])
    if period := find_period(points):
        turn = np.arange(period, dtype=np.uint8)
        yield Step(1, role=BEAM_ROLE, derive=lambda _, table: np.tile(turn, table.count // period + 1)[: table.count])
    if fan := find_fan(points[:, rows]):

        def beams(items: Bytes, table: Table) -> Unsigned:
            x, y, z = (_singles(items, table, axis) for axis in axes)
            return fan.beams(x, y, z)

        yield Step(1, role=BEAM_ROLE, derive=beams)


def _probe(draft: Draft) -> Indexes:
    """A stretch of valid points."""
    valid = draft.valid()
    start = max(0, (len(valid) - _MAX_PROBED) // 2)
    return valid[start : start + _MAX_PROBED]


def predictors(draft: Draft, column: Column | None, values: Unsigned) -> Iterator[Predictor]:
    """For a series taken as integers: nothing, an offset by beam, or a multiple of an earlier series."""
    yield Predictor()
    rows, fill = _probe(draft), draft.fill(values)
    if len(rows) < _MIN_POINTS:
        return
    if fill:
        yield Linear((POSITION,), 0, np.zeros(2), fill)
    if (column and column.is_float) or values.itemsize == 8:
        return
    (beam, count), jumps = draft.beams(), np.diff(signed(values)[rows].astype(np.float64))
    if count > 1 and (offsets := beam_offsets(jumps, beam[rows], count)).any():
        yield Linear((POSITION,), KEEP_INVALID, np.append(0.0, offsets))
    along = np.argsort(beam[rows], kind="stable")
    same_beam = np.diff(beam[rows][along]) == 0

    def steps_of(series: Unsigned) -> Floats:
        changes: Floats = signed(np.diff(series[rows][along])).astype(np.float64)[same_beam]
        return changes

    own = steps_of(values)
    for number, source in enumerate(draft.table.series):
        step = draft.steps[number - 1] if number else None
        is_float = (
            step and step.offset != HELPER and next(c for c in draft.grid.columns if c.offset == step.offset).is_float
        )
        if is_float or (step and step.role) or source.itemsize > 4:
            continue
        other = steps_of(source)
        moving = other != 0
        if moving.sum() < _MIN_POINTS:
            continue
        slope = float(np.median(own[moving] / other[moving]))
        if source.itemsize == 1:  # it wraps at 128, which only a whole multiple survives
            slope = float(np.corrcoef(own, other)[0, 1] > 0.5 and values.itemsize == 1)
        if slope and np.log1p(np.abs(own - slope * other)).mean() < 0.9 * np.log1p(np.abs(own)).mean():
            yield Linear((number,), KEEP_INVALID, np.array([slope, 0.0]))
            if draft.table.invalid is not None:
                yield Linear((number,), 0, np.array([slope, 0.0]), fill)


def _add_helper(draft: Draft, judge: Judge, step: Step) -> Draft:
    options = predictors(draft, None, step.values(draft.items, draft.table))
    return judge.extend(draft, [Step(step.size, predictor=predictor, derive=step.derive) for predictor in options])


def lattices(draft: Draft, column: Column, judge: Judge) -> Iterator[Draft]:
    """For floats that are integers times a step, perhaps with a base for each beam."""
    if models := _lattice_models(draft, draft.floats(column), column.size, draft.beams()):
        yield _add_lattice(draft, column, judge, models)


def _lattice_models(draft: Draft, floats: Floats, size: int, beams: tuple[Indexes, int] | None = None) -> list[Floats]:
    """Each is a step, and then the bases. `size` is that of the floats in the message."""
    (beam, count), rows = beams or (np.zeros(0, np.intp), 1), draft.valid()
    rows = rows[np.isfinite(floats[rows])]
    rows = (
        rows[:: 1 + len(rows) // _MAX_PROBED]
        if count == 1
        else rows[np.random.default_rng(0).random(len(rows)) * len(rows) < _MAX_PROBED]
    )
    if len(rows) < _MIN_POINTS:
        return []
    values = floats[rows]
    noise = float(np.quantile(np.abs(values), 0.95) * np.finfo(f"f{size}").eps / 2)
    for kinds in sorted({1, count}):
        groups = beam[rows] if kinds > 1 else np.zeros(len(rows), np.intp)
        if (found := find_step(values, groups, noise)) and np.abs(values).max() < found * 2**30:
            return [
                np.append(step, bases)
                for step in plausible_steps(found)
                for bases in _bases(values, groups, step, kinds)
            ]
    return []


def _bases(values: Floats, groups: Indexes, step: float, count: int) -> Iterator[Floats]:
    bases = find_bases(values, groups, step, count)
    if np.abs(bases).max() < 0.1 * step:
        yield np.zeros(1)
    yield bases


def _nearest_counts(items: Bytes, table: Table, column: Column, model: Floats) -> Floats:
    values = read_column(items, table, column.offset, column.size).view(f"<f{column.size}").astype(np.float64)
    if model[1:].any():
        values -= table.per_beam(model[1:])
    values *= 1 / model[0]
    return np.rint(values, out=values)


def _add_lattice(draft: Draft, column: Column, judge: Judge, models: list[Floats]) -> Draft:
    fill = draft.fill(draft.bits(column))
    is_filled = draft.table.invalid is not None and bool((draft.bits(column)[draft.table.invalid] == fill).all())

    def counts(items: Bytes, table: Table) -> Unsigned:
        found = _nearest_counts(items, table, column, models[0]).astype(np.int32).view("<u4")
        if is_filled and table.invalid is not None:
            np.copyto(found, 0, where=table.invalid)
        return found

    draft = _add_helper(draft, judge, Step(4, derive=counts))
    inputs, option = (len(draft.steps),), 0 if is_filled else KEEP_INVALID
    return judge.extend(
        draft, [Step(column.size, column.offset, predictor=Lattice(inputs, option, m, fill)) for m in models]
    )


def beam_geometry(draft: Draft, judge: Judge) -> Draft | None:
    axes, rows = coordinates(draft), draft.valid()
    if not axes or draft.table.beam is None or len(rows) < _MIN_POINTS:
        return None
    beam, count = draft.beams()
    model = fit_beams(np.array([draft.floats(axis)[rows] for axis in axes]), beam[rows], count)
    if model is None or not (np.abs(model.numbers) < 1e30).all():
        return None

    def located(items: Bytes, table: Table) -> tuple[Unsigned, Unsigned]:
        x, y, z = (_singles(items, table, axis) for axis in axes)
        return table.once("located", lambda: model.locate(x, y, z, table))

    draft = _add_helper(draft, judge, Step(4, derive=lambda items, table: located(items, table)[0]))
    draft = _add_helper(draft, judge, Step(4, derive=lambda items, table: located(items, table)[1]))
    inputs = len(draft.steps) - 1, len(draft.steps)
    for number, axis in enumerate(axes):
        predictor = Beam(inputs, number + 4 * model.steps, model.numbers, draft.fill(draft.bits(axis)))
        draft = judge.extend(draft, [Step(axis.size, axis.offset, predictor=predictor)])
    return draft


def sweep_geometry(draft: Draft, judge: Judge, *, needs_grid: bool) -> Draft | None:
    """Points that lie on no grid are put on a fine one, and the floats' residuals hold the rest."""
    axes = coordinates(draft)
    if not kernels.compiled or not axes or len(draft.valid()) < _MIN_POINTS:
        return None
    grids = [_lattice_models(draft, draft.floats(axis), axis.size) for axis in axes]
    if not all(grid and math.isclose(grid[0][0], grids[0][0][0], rel_tol=1e-3) for grid in grids):
        if needs_grid:
            return None
        grids = [[np.array([_FINE_GRID, 0.0])]] * len(axes)
    inputs = tuple(range(len(draft.steps) + 1, len(draft.steps) + 1 + MOVES))

    def on_grid(items: Bytes, table: Table) -> tuple[tuple[int, ...], Rows]:
        points = np.empty((len(axes), table.count), np.int32)
        for row, axis, grid in zip(points, axes, grids, strict=True):
            row[:] = _nearest_counts(items, table, axis, grid[0])
        if table.invalid is not None and table.invalid.any():
            points *= ~table.invalid
        return inputs, points

    def points(items: Bytes, table: Table) -> Rows:
        """The predictor finds them remembered, and so need not decode the moves."""
        return table.once(SWEPT, lambda: on_grid(items, table))[1]

    def along_path(items: Bytes, table: Table) -> Rows:
        path = table.path()
        return points(items, table)[:, path] if isinstance(path, slice) else points(items, table).take(path, axis=1)

    model = fit_sweep(along_path(draft.items, draft.table.fork()), grids[0][0][0])

    def move(number: int, items: Bytes, table: Table) -> Unsigned:
        found = table.once("moves", lambda: find_moves(model, along_path(items, table)))[number].view("<u4")
        return found if len(found) == table.count else np.append(found, np.zeros(table.count - len(found), "<u4"))

    def coordinate(number: int, items: Bytes, table: Table) -> Unsigned:
        row: Unsigned = points(items, table)[number].view("<u4")
        return row

    draft = replace(draft, table=draft.table.fork())
    for number in range(MOVES):
        draft = judge.extend(draft, [Step(4, derive=partial(move, number))])
    for number, (axis, grid) in enumerate(zip(axes, grids, strict=True)):
        predictor = Sweep(inputs, number, np.array(model))
        draft = judge.accept(draft, Step(4, predictor=predictor, derive=partial(coordinate, number)))
        lattices = (Lattice((len(draft.steps),), 0, numbers, draft.fill(draft.bits(axis))) for numbers in grid)
        draft = judge.extend(draft, [Step(axis.size, axis.offset, predictor=lattice) for lattice in lattices])
    return draft


def direction_geometry(draft: Draft, judge: Judge) -> Draft | None:
    """A solid-state lidar may send each point as a distance and a direction of three integers."""
    axes, distance = coordinates(draft), draft.find(*_DISTANCE_NAMES)
    if not axes or not distance or not distance.is_float:
        return None
    grids = [_lattice_models(draft, draft.floats(axis) / draft.floats(distance), 4) for axis in axes]
    if not all(grids):
        return None

    def counts(axis: Column, step: float, items: Bytes, table: Table) -> Unsigned:
        ratio = _singles(items, table, axis) / _singles(items, table, distance) * np.float32(1 / step)
        found: Unsigned = np.where(np.abs(ratio) < 2**30, np.rint(ratio), 0).astype(np.int32).view("<u4")
        return found

    draft = judge.complete(draft, [distance])
    for axis, grid in zip(axes, grids, strict=True):
        draft = _add_helper(draft, judge, Step(4, derive=partial(counts, axis, grid[0][0])))
        inputs, fill = (draft.series_of(distance), len(draft.steps)), draft.fill(draft.bits(axis))
        options = (Product(inputs, single, numbers[:1], fill) for numbers in grid for single in (0, 4))
        draft = judge.extend(draft, [Step(axis.size, axis.offset, predictor=predictor) for predictor in options])
    return draft


def spherical_geometry(draft: Draft, judge: Judge) -> Draft | None:
    axes, found = coordinates(draft), [draft.find(*_DISTANCE_NAMES), draft.find("azimuth"), draft.find("elevation")]
    sources = [column for column in found if column and column.is_float]
    if not axes or len(sources) < 3:
        return None
    draft = judge.complete(draft, sources)
    inputs = tuple(map(draft.series_of, sources))
    for number, axis in enumerate(axes):
        parts = [(2, 1.0)] if number == 2 else [(part, sign) for part in (0, 1) for sign in (1.0, -1.0)]
        options = [
            Spherical(inputs, part | single, np.array([sign]), draft.fill(draft.bits(axis)))
            for part, sign in parts
            for single in (0, 4)
        ]
        draft = judge.extend(draft, [Step(axis.size, axis.offset, predictor=predictor) for predictor in options])
    return draft


def pinhole_geometry(draft: Draft, judge: Judge) -> Draft | None:
    """The depth may be along any axis: z in an optical frame, x in a body frame."""
    axes, rows = coordinates(draft), draft.valid()[:: 1 + draft.table.count // _MAX_PROBED | 1]
    if not axes or draft.grid.rows < 2 or len(rows) < _MIN_POINTS:
        return None
    pixels = np.divmod(rows, draft.grid.width)[::-1]
    for depth in axes:
        models = {
            axis: _ray(draft.floats(axis)[rows] / draft.floats(depth)[rows], pixels) for axis in axes if axis != depth
        }
        if all(models.values()):
            draft = judge.complete(draft, [depth])
            for axis, model in models.items():
                assert model
                option, numbers = model
                options = (
                    Pinhole((draft.series_of(depth),), option | single, numbers, draft.fill(draft.bits(axis)))
                    for single in (0, 4)
                )
                draft = judge.extend(
                    draft, [Step(axis.size, axis.offset, predictor=predictor) for predictor in options]
                )
            return draft
    return None


def _ray(ratio: Floats, pixels: tuple[Indexes, Indexes]) -> tuple[int, Floats] | None:
    """Whether the ratio is a line in the column or the row, and that line's centre and scale."""
    for option, pixel in enumerate(pixels):
        centred = pixel - pixel.mean()
        scale = np.dot(centred, ratio) / np.dot(centred, centred)
        centre = pixel.mean() - ratio.mean() / scale
        if np.abs((pixel - centre) * scale - ratio).max() < 1e-5 and abs(centre) < 1e6:
            return option, np.array([round(centre, 3) if abs(round(centre, 3) - centre) < 1e-5 else centre, scale])
    return None
