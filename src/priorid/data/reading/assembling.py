"""From the chosen columns to :class:`Data` on an even grid, with a record of how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from priorid.arrays import Indices, Matrix, Vector
from priorid.data import preparing
from priorid.data.dataset import SAMPLE_TIME_TOLERANCE, Data, Experiment
from priorid.data.reading.clock import Clock, read_clocks
from priorid.data.reading.columns import Column, Columns
from priorid.data.reading.grid import Grid, even_grid, is_even
from priorid.data.reading.joining import Channel, joined
from priorid.data.reading.options import Options
from priorid.data.reading.time_column import find_time
from priorid.errors import DataError

Named: TypeAlias = list[tuple[str, Column]]


class Chosen(NamedTuple):
    """The inputs, set points and outputs, each with the name that its channel gets."""

    u: Named
    r: Named
    y: Named

    @property
    def all(self) -> Named:
        """All of them in that order, in which those that may be held come first."""
        return self.u + self.r + self.y


@dataclass(frozen=True, eq=False)
class Log:
    """One file's data, how it was read, and the way back from its samples to the file's rows."""

    data: Data
    facts: Mapping[str, str]
    time: Mapping[str, Any]  # The time column by its name, if there is one.
    samples: Indices | slice  # For each row, its sample among those of all experiments.

    @classmethod
    def concat(cls, logs: Sequence["Log"]) -> "Log":
        """The parts of one file, one after another."""
        if len(logs) == 1:
            return logs[0]
        data, firsts = Data.concat(log.data for log in logs), [0]
        firsts += np.cumsum([len(log.data) for log in logs]).tolist()
        samples = [
            np.arange(a, b)[log.samples]
            for log, a, b in zip(logs, firsts, firsts[1:], strict=False)
        ]
        times = [np.asarray(time) for log in logs for time in log.time.values()]
        is_alike = len(times) == len(logs) and len({each.dtype for each in times}) == 1
        time = {"time": pa.array(np.concatenate(times))} if is_alike else {}
        return cls(data, logs[0].facts, time, np.concatenate(samples))

    def beside(self, columns: Mapping[str, Vector]) -> dict[str, Any]:
        """The time column, then ``columns`` of one value a sample, row for row with the file."""
        return {**self.time, **{name: values[self.samples] for name, values in columns.items()}}

    def thinned(self, start: int | None = None, stop: int | None = None, factor: int = 1) -> "Log":
        """This log after :meth:`Data.cut` and :meth:`Data.decimate`, with the rows that remain."""
        data, kept, first = self.data.cut(start, stop).decimate(factor), [], 0
        for experiment in self.data.experiments:
            kept.append(first + np.arange(len(experiment))[start:stop][::factor])
            first += len(experiment)
        remaining, samples = np.concatenate(kept), np.arange(first)[self.samples]
        rows = np.flatnonzero(np.isin(samples, remaining))
        time = {name: values.take(rows) for name, values in self.time.items()}
        return Log(data, self.facts, time, np.searchsorted(remaining, samples[rows]))


class _Placed(NamedTuple):
    """The values of each channel on a grid, and the time column to write beside them."""

    grid: Grid
    values: list[Vector]
    time: Mapping[str, Any]


def assemble(columns: Columns, chosen: Chosen, options: Options) -> Log:
    """The chosen columns as data."""
    picked = [column for _, column in chosen.all]
    clocks = _clocks(columns, chosen, options)
    values = [columns.numbers(column, options) for column in picked]
    notes = _hold(chosen.u + chosen.r, values, bool(clocks) and clocks[0].is_newest_first)
    notes += _missing_notes(picked, values)
    # Where dt is given, times without a unit only count the rows.
    step = options.resample if clocks and (clocks[0].in_seconds or not options.dt) else None
    if clocks:
        placed = _by_time(chosen, clocks, values, step, notes)
    else:
        placed = _Placed(_row_grid(columns, picked), values, {})

    dt = step or _sample_time(placed.grid, clocks[0] if clocks else None, options, notes)
    data = _data(chosen, placed.values, dt, placed.grid.starts).noted(notes + placed.grid.notes)
    names = ", ".join(dict.fromkeys(repr(clock.name) for clock in clocks))
    facts = {**columns.facts, "Time column": names or "none"}
    if data.units:
        facts["Units"] = ", ".join(f"{name} in {unit}" for name, unit in data.units.items())
    if options.resample and not step:
        return Log(data.resample(options.resample), facts, {}, slice(None))
    return Log(data, facts, placed.time, placed.grid.samples)


def _clocks(columns: Columns, chosen: Chosen, options: Options) -> list[Clock]:
    """The clock of each chosen column, or none if the rows are just to be counted."""
    picked = [column for _, column in chosen.all]
    places = [(column.struct, len(column.cells), id(column.time)) for column in picked]
    one_of_each = dict(zip(places, picked, strict=True))
    found = {at: find_time(columns, c, picked, options) for at, c in one_of_each.items()}
    if all(found.values()):
        return read_clocks(columns, [found[place] for place in places], options)
    if len({len(column.cells) for column in picked}) > 1:
        sizes = ", ".join(f"{name!r} has {len(column.cells):,}" for name, column in chosen.all)
        raise DataError(f"The columns need the same number of rows, or times, but {sizes}.")
    known = next(filter(None, found.values()), None)
    return read_clocks(columns, [found[at] or known for at in places], options) if known else []


def _hold(inputs: Named, values: list[Vector], backwards: bool) -> list[str]:
    """Fill in those of the first ``values`` that a wide table has only where they change."""
    notes, order = [], slice(None, None, -1 if backwards else 1)
    for index, (name, column) in enumerate(inputs):
        if not column.time and np.isnan(own := values[index][order]).any():
            # Beside empty cells, a word such as Bad says that the value is no longer known.
            empty = np.asarray(column.cells.is_null(nan_is_null=not column.cells.null_count))
            if (held := preparing.held_on_change(own, empty[order])) is not own:
                values[index] = held[order]
                notes.append(f"{name!r} is logged on few rows, and was held between them.")
    return notes


def _by_time(
    chosen: Chosen, clocks: list[Clock], values: list[Vector], step: float | None, notes: list[str]
) -> _Placed:
    channels, written = [], {clocks[0].name: clocks[0].written}
    roles = ["input"] * len(chosen.u) + ["set point"] * len(chosen.r) + ["output"] * len(chosen.y)
    for (name, _), role, clock, own in zip(chosen.all, roles, clocks, values, strict=True):
        if backwards := clock.is_newest_first:
            clock, own = clock.reversed(), own[::-1]
            notes.append("The newest row comes first, so the rows were reversed.")
        channels.append(Channel(name, role, clock, own))
    clock, values = channels[0].clock, [channel.values for channel in channels]
    held = len(chosen.u + chosen.r)

    is_table = all(c.times is clock.times or np.array_equal(c.times, clock.times) for c in channels)
    times, steps = preparing.with_steps_kept(clock.times, values[:held] if is_table else [], step)
    has_own = any(column.time for _, column in chosen.all)
    if not is_table or (has_own and (step or not is_even(times, steps))):
        dt, times, table, starts = joined(channels, step, notes)
        if not (step and is_table):
            notes.append(
                f"The channels were put on one grid of step {dt:g}, with inputs held and outputs "
                "interpolated. Choose the step with resample= (--resample)."
            )
    elif step:
        dt, table = step, np.column_stack(values)
        times, table, starts = preparing.resampled_log(times, table, dt, held, steps)
    else:
        grid = even_grid(times, clock.name, clock.lines, steps)
        values = [*map(grid.place, values)]
        if backwards:
            grid = replace(grid, samples=np.arange(len(values[0]))[grid.samples][::-1])
        return _Placed(grid, values, written)
    if starts:
        notes.append(
            f"Long gaps and steps back in time divide it in {len(starts) + 1} experiments."
        )
    return _Placed(Grid(dt, slice(None), starts, []), [*table.T], {"time": times})


def _row_grid(columns: Columns, chosen: list[Column]) -> Grid:
    """Without times, each row is a sample."""
    starts = sorted({row for row in columns.restarts if 0 < row < len(chosen[0].cells)})
    note = f"The header comes again, which divides the rows in {len(starts) + 1} experiments."
    notes = [note] if starts else []
    stated = sorted({*filter(None, map(columns.dt_of, chosen))})
    if len(stated) > 1:
        notes.append(f"These columns have the sample times {stated}, so none was taken.")
    return Grid(stated[0] if len(stated) == 1 else None, slice(None), starts, notes)


def _sample_time(
    grid: Grid, clock: Clock | None, options: Options, notes: list[str]
) -> float | None:
    given, found = options.dt, grid.dt
    if given and found and abs(given - found) > SAMPLE_TIME_TOLERANCE * found:
        if clock and clock.in_seconds:
            raise DataError(
                f"dt is {given:g}, but {clock.name!r} steps by {found:g} s. Leave dt out, change "
                "the rate with resample= (--resample), or ignore the times with time='none'."
            )
        notes.append(f"The sample time is {given:g} as given; the file suggests {found:g}.")
    return given or found


def _data(chosen: Chosen, values: list[Vector], dt: float | None, starts: list[int]) -> Data:
    """Data that takes over ``values``. They are checked already, and a long log is not copied."""

    def experiments(columns: list[Vector]) -> list[Matrix]:
        if len(columns) == 1:
            matrix = np.ascontiguousarray(columns[0])[:, None]
        else:
            matrix = np.column_stack(columns or [np.empty((len(values[0]), 0))])
        matrix.flags.writeable = False
        return np.split(matrix, starts)

    u, r, y = ([name for name, _ in named] for named in chosen)
    row, units = {name: [0.0] for name in u + r + y}, {name: c.unit for name, c in chosen.all}
    named = Data.from_frame(row, u, y, dt, setpoints=r, units=units)
    signals = values[: len(u)], values[len(u + r) :], values[len(u) : len(u + r)]
    return named._with(map(Experiment, *map(experiments, signals)))


def _missing_notes(chosen: list[Column], values: list[Vector]) -> list[str]:
    counts = zip(chosen, (np.count_nonzero(np.isnan(column)) for column in values), strict=True)
    found = [f"{count:,} in {column.name!r}" for column, count in counts if count]
    return [f"Missing values: {', '.join(found)}."] if found else []
