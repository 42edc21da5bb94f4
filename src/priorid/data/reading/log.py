"""From a file to :class:`Data`: the chosen columns, on an even grid, with a record of how."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.data import preparing
from priorid.data.dataset import SAMPLE_TIME_TOLERANCE, Data, Experiment
from priorid.data.health import marker_notes
from priorid.data.reading.clock import Clock, find_clock
from priorid.data.reading.columns import Column, Columns, folded, listing
from priorid.data.reading.formats import read_columns
from priorid.data.reading.grid import Grid, even_grid
from priorid.data.reading.options import DateOrder, DecimalMark, Key, Keys, Markers, Options, listed
from priorid.errors import DataError

File: TypeAlias = str | os.PathLike[str]
Chosen: TypeAlias = list[tuple[str, Column]]


@dataclass(frozen=True, eq=False)
class Log:
    """One file's data, how it was read, and the way back from its samples to the file's rows."""

    data: Data
    facts: Mapping[str, str]
    time: Mapping[str, Any]  # The time column by its name, if there is one.
    samples: Indices | slice  # For each row, its sample among those of all experiments.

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


def read(
    paths: File | Sequence[File],
    inputs: Keys = None,
    outputs: Keys = None,
    dt: float | None = None,
    *,
    setpoints: Keys = None,
    time: Key | None = None,
    missing: Markers = (),
    resample: float | None = None,
    sheet: Key | None = None,
    date_order: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
) -> Data:
    """Read a log from text, a spreadsheet, or a MAT, NumPy or Parquet file.

    Whatever had to be mended or left out is in the result's ``notes``, and in one warning.

    Parameters
    ----------
    paths
        A file, or a list of files that each hold an experiment.
    inputs, outputs
        Columns by name, or by number from 1, in a list or with commas between them. By default
        those named u, y, u1, y1, ...
    dt
        The sample time, where the file does not give it.
    setpoints
        The columns that hold the set points of a controller that was in the loop.
    time
        The time column, if it is not found by itself, or ``"none"`` to ignore it.
    missing
        Numbers or words that stand for a missing value.
    resample
        Interpolate to this sample time. The rows need not be evenly spaced.
    sheet
        The sheet of a workbook, by name or number.
    date_order, decimal, encoding
        For files that leave them in doubt: ``"dmy"``, ``"mdy"`` or ``"ymd"``; ``"."`` or ``","``;
        and the name of a Python codec.
    """
    options = Options(dt, time, missing, resample, sheet, date_order, decimal, encoding)
    is_one = isinstance(paths, str | bytes | io.IOBase) or hasattr(paths, "columns")
    files: list[Any] = [*paths] if isinstance(paths, Iterable) and not is_one else [paths]
    for file in files:
        if not isinstance(file, str | os.PathLike):
            raise DataError(
                f"Expected the name of a file, or a list of them, not a {type(file).__name__}. "
                "For arrays use Data, and for a DataFrame Data.from_frame."
            )
    data = Data.concat(
        read_log(file, inputs, outputs, options, setpoints=setpoints).data for file in files
    )
    if data.notes:
        warnings.warn("\n".join(data.notes), stacklevel=2)
    return data


def read_log(
    path: File,
    inputs: Keys,
    outputs: Keys,
    options: Options,
    *,
    setpoints: Keys = None,
    optional_outputs: bool = False,
    survey: bool = False,
) -> Log:
    """Read one file.

    With ``optional_outputs``, a file that has none of the outputs gives data without outputs. A
    ``survey`` takes every column of numbers as an output where no channels are named, and goes
    on without the times if they are of no use.
    """
    path = Path(path).expanduser()
    try:
        columns = read_columns(path, options)
        u, y, r = _choose(columns, inputs, outputs, setpoints, optional_outputs)
        if not u and not y and not survey:
            raise DataError(
                "Name the inputs and outputs, with inputs= and outputs= (-u and -y). "
                + columns.offer()
            )
        log = (_survey if survey else _assemble)(columns, u, y, r, options)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__
    notes = dict.fromkeys([*columns.notes, *log.data.notes, *marker_notes(log.data)])
    return replace(log, data=log.data.noted([f"{path.name}: {note}" for note in notes]))


def _choose(
    columns: Columns, inputs: Keys, outputs: Keys, setpoints: Keys, optional_outputs: bool
) -> tuple[Chosen, Chosen, Chosen]:
    def named(letter: str) -> list[Key]:
        names = {folded(c.heading.rpartition(".")[2]) for c in columns.all}
        found = [name for name in names if re.fullmatch(letter + r"\d*", name)]
        return [*sorted(found, key=lambda name: (len(name), name))]

    def pick(keys: list[Key]) -> Chosen:
        keys = [part for key in keys for part in columns.separated(key)]
        return [(columns.name_of(key, c), c) for key in keys for c in [columns.require(key)]]

    wanted = listed(outputs)
    if optional_outputs and listed(inputs) and not any(map(columns.find, wanted)):
        wanted = []
    u, y, r = pick(listed(inputs)), pick(wanted), pick(listed(setpoints))
    taken = [column.number for _, column in u + y + r]
    if len(set(taken)) < len(taken):
        raise DataError(f"A column is chosen twice: {listing(c for _, c in u + y + r)}.")
    for keys, letter, chosen in (inputs, "u", u), (outputs, "y", y):
        if keys is None:
            chosen += [pair for pair in pick(named(letter)) if pair[1].number not in taken]
    return (u, y, r) if y or inputs is not None or outputs is not None else ([], [], r)


def _survey(columns: Columns, u: Chosen, y: Chosen, r: Chosen, options: Options) -> Log:
    """As much as can be read, with a note for each obstacle."""
    notes = []
    if not u and not y:
        rows, clock = max(len(column.cells) for column in columns.all), None
        with suppress(DataError):
            clock = find_clock(columns, (), rows, options) if len(columns.all) > 1 else None
        taken = [*(clock.sources if clock else ()), *(column.number for _, column in r)]
        for column in columns.all:
            try:
                if len(column.cells) != rows:
                    raise DataError(f"It has {len(column.cells):,} rows, not {rows:,}.")
                if column.number not in taken:
                    columns.numbers(column, options)
                    y = [*y, (columns.name_of(column.number, column), column)]
            except DataError as error:
                notes.append(f"Left out {column.name!r}. {error}")
        if not y:
            raise DataError(" ".join(["There is no column of numbers.", *notes[:1]]))
    try:
        log = _assemble(columns, u, y, r, options)
    except DataError as error:
        log = _assemble(columns, u, y, r, replace(options, time="none", resample=None))
        notes.append(f"The times were ignored here, but a fit would stop: {error}")
    facts = {**log.facts, "Columns": listing(columns.all)}
    return replace(log, data=log.data.noted([*log.data.notes, *notes]), facts=facts)


def _assemble(columns: Columns, u: Chosen, y: Chosen, r: Chosen, options: Options) -> Log:
    chosen = [column for _, column in u + r + y]
    if len(lengths := {len(column.cells) for column in chosen}) > 1:
        sizes = ", ".join(f"{name!r} has {len(column.cells):,}" for name, column in u + r + y)
        raise DataError(f"The columns need the same number of rows, but {sizes}.")
    rows = lengths.pop()
    values = [columns.numbers(column, options) for column in chosen]
    notes = _missing_notes(chosen, values)
    clock = find_clock(columns, chosen, rows, options)
    facts = {**columns.facts, "Time column": repr(clock.name) if clock else "none"}

    lines, backwards = columns.lines, clock is not None and _newest_first(clock.times)
    if clock and backwards:
        clock, values = replace(clock, times=clock.times[::-1]), [v[::-1] for v in values]
        lines = None if lines is None else lines[::-1]
        notes.append("The newest row comes first, so the rows were reversed.")

    # Where dt is given, times without a unit only count the rows.
    if clock and options.resample and (clock.in_seconds or not options.dt):
        times, table, starts = preparing.resampled_log(
            clock.times, np.column_stack(values), options.resample, len(u + r)
        )
        if starts:
            notes.append(
                f"Long gaps and steps back in time divide it in {len(starts) + 1} experiments."
            )
        data = _data(u, y, r, [*table.T], options.resample, starts)
        return Log(data.noted(notes), facts, {"time": times}, slice(None))

    grid = even_grid(clock.times, clock.name, lines) if clock else _row_grid(columns, chosen, rows)
    dt = _sample_time(grid, clock, options, notes)
    data = _data(u, y, r, [*map(grid.place, values)], dt, grid.starts).noted(notes + grid.notes)
    if options.resample:
        return Log(data.resample(options.resample), facts, {}, slice(None))
    samples = np.arange(len(data))[grid.samples][::-1] if backwards else grid.samples
    return Log(data, facts, {clock.name: clock.written} if clock else {}, samples)


def _newest_first(times: Vector) -> bool:
    return bool(times[-1] < times[0] and np.mean(np.diff(times) < 0) > 0.5)


def _row_grid(columns: Columns, chosen: list[Column], rows: int) -> Grid:
    """Without times, each row is a sample."""
    starts = sorted({row for row in columns.restarts if 0 < row < rows})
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


def _data(
    u: Chosen, y: Chosen, r: Chosen, values: list[Vector], dt: float | None, starts: list[int]
) -> Data:
    """Data that takes over ``values``. They are checked already, and a long log is not copied."""

    def experiments(columns: list[Vector]) -> list[Matrix]:
        if len(columns) == 1:
            matrix = np.ascontiguousarray(columns[0])[:, None]
        else:
            matrix = np.column_stack(columns or [np.empty((len(values[0]), 0))])
        matrix.flags.writeable = False
        return np.split(matrix, starts)

    row = {name: [0.0] for name, _ in u + r + y}
    inputs, outputs, setpoints = ([name for name, _ in chosen] for chosen in (u, y, r))
    named = Data.from_frame(row, inputs, outputs, dt, setpoints=setpoints)
    signals = values[: len(u)], values[len(u + r) :], values[len(u) : len(u + r)]
    return named._with(map(Experiment, *map(experiments, signals)))


def _missing_notes(chosen: list[Column], values: list[Vector]) -> list[str]:
    counts = zip(chosen, (np.count_nonzero(np.isnan(column)) for column in values), strict=True)
    found = [f"{count:,} in {column.name!r}" for column, count in counts if count]
    return [f"Missing values: {', '.join(found)}."] if found else []
