"""Reading a log: from its file, and the names of its channels, to :class:`Data`."""

import io
import os
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from priorid.data.dataset import Data
from priorid.data.health import marker_notes
from priorid.data.reading.assembling import Chosen, Log, Named, assemble
from priorid.data.reading.columns import Columns, Time, folded, listing
from priorid.data.reading.formats import read_columns
from priorid.data.reading.options import DateOrder, DecimalMark, Key, Keys, Markers, Options, listed
from priorid.data.reading.own_times import with_own_times
from priorid.data.reading.tags import by_tag
from priorid.data.reading.time_column import find_time
from priorid.errors import DataError

File: TypeAlias = str | os.PathLike[str]
UNTIMED = "The times were ignored here, but a fit would stop:"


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
    r"""Read a log from text, a spreadsheet, or a MAT, NumPy, Parquet, HDF5, TDMS or MDF file.

    Parameters
    ----------
    paths : path or list of paths
        A file, or files that each hold an experiment.
    inputs, outputs : str, int or list, optional
        Columns or tags by name, or by number from 1, in a list or with commas between them. By
        default those named u, y, u1, y1, ...
    dt : float, optional
        The sample time, where the file does not give it.
    setpoints : str, int or list, optional
        The columns that hold the set points of a controller that was in the loop.
    time : str or int, optional
        The time column, if it is not found by itself, or ``"none"`` to ignore it.
    missing : str, float or list, optional
        Numbers or words that stand for a missing value.
    resample : float, optional
        Interpolate to this sample time. The rows need not be evenly spaced.
    sheet : str or int, optional
        The sheet of a workbook. By default the one with the longest table.
    date_order : {"dmy", "mdy", "ymd"}, optional
        For dates that leave it in doubt.
    decimal : {".", ","}, optional
        The decimal mark, for numbers that leave it in doubt.
    encoding : str, optional
        The name of a Python codec, for text that is not in UTF or Windows-1252.

    Returns
    -------
    Data
        Whatever had to be mended or left out is in its ``notes``, and in one warning.

    Raises
    ------
    DataError
        If the file cannot be read, or can be read in two ways.

    Examples
    --------
    >>> from pathlib import Path
    >>> rows = ["time [s];valve;level", "0;40;1,0", "2;45;1,0", "4;45;1,2"]
    >>> _ = Path("log.csv").write_text("\n".join(rows))
    >>> pid.read("log.csv", inputs="valve", outputs="level")
    Data(3 samples, inputs=['valve'], outputs=['level'], dt=2)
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
        asked = [*listed(inputs), *listed(outputs), *listed(setpoints)]
        keys = [part for key in asked for part in columns.separated(key)]
        if tags := by_tag(columns, keys, options):
            columns, options = tags, replace(options, time="none" if options.ignores_time else None)
        else:
            columns = with_own_times(columns, keys, options)

        def choose(part: Columns) -> Chosen:
            return _choose(part, inputs, outputs, setpoints, optional_outputs)

        logs = []
        for part, chosen in _experiments(columns, keys, choose) or [(columns, choose(columns))]:
            if not chosen.u and not chosen.y and not survey:
                raise DataError(
                    "Name the inputs and outputs, with inputs= and outputs= (-u and -y). "
                    + columns.offer()
                )
            logs.append((_survey if survey else assemble)(part, chosen, options))
        log = Log.concat(logs)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error.__cause__
    notes = dict.fromkeys([*columns.notes, *log.data.notes, *marker_notes(log.data)])
    return replace(log, data=log.data.noted([f"{path.name}: {note}" for note in notes]))


def _experiments(
    columns: Columns, keys: list[Key], choose: Callable[[Columns], Chosen]
) -> list[tuple[Columns, Chosen]]:
    """The elements of an array of structs that have the channels. Each is an experiment."""
    found, notes = [], []
    for number, part in columns.elements().items():
        with suppress(DataError):
            absent = [key for key in keys if not part.find(key)]
            if 0 < len(absent) < len(keys):
                notes.append(f"Left out element {number}, which has no {absent[0]!r}.")
            chosen = choose(part)
            if any(column.element for _, column in chosen.all):
                found.append((part, chosen))
    columns.notes.extend(notes if found else ())
    return found


def lettered(names: Iterable[str], letter: str) -> list[str]:
    """Those of ``names`` that are such as u, u1, u2, in order. They need not be asked for."""
    found = [name for name in names if re.fullmatch(letter + r"\d*", folded(name))]
    return sorted(found, key=lambda name: (len(name), name))


def _choose(
    columns: Columns, inputs: Keys, outputs: Keys, setpoints: Keys, optional_outputs: bool
) -> Chosen:
    def named(letter: str) -> list[Key]:
        # The field of a struct, or a cell of an array, has its bare name as an alias.
        names = {folded(c.heading) for c in columns.all}
        names |= {folded(a) for c in columns.all if re.search("[.{]", c.heading) for a in c.aliases}
        return [*lettered(names, letter)]

    def pick(keys: list[Key]) -> Named:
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
    return Chosen(u, r, y) if y or inputs is not None or outputs is not None else Chosen([], r, [])


def _survey(columns: Columns, chosen: Chosen, options: Options) -> Log:
    """As much as can be read, with a note for each obstacle."""
    notes: list[str] = []
    named = bool(chosen.u or chosen.y)
    try:
        log = assemble(columns, chosen if named else _all(columns, chosen, options, notes), options)
    except DataError as error:
        untimed, notes = replace(options, time="none", resample=None), []
        chosen = chosen if named else _all(columns, chosen, options, notes, own_times=False)
        try:
            log = assemble(columns, chosen, untimed)
        except DataError:
            raise error from None
        notes.append(f"{UNTIMED} {error}")
    facts = {**log.facts, "Columns": listing(columns.all)}
    return replace(log, data=log.data.noted([*log.data.notes, *notes]), facts=facts)


def _all(
    columns: Columns, chosen: Chosen, options: Options, notes: list[str], *, own_times: bool = True
) -> Chosen:
    """Every column of numbers that can be read beside the longest, as an output."""
    longest = max(columns.all, key=lambda column: len(column.cells))
    time: Time = ()
    with suppress(DataError):
        time = find_time(columns, longest, (), options) if len(columns.all) > 1 else ()
    taken = [c.number for c in (*(() if longest.time else time), *(c for _, c in chosen.r))]
    y = []
    for column in columns.all:
        has_times = own_times and column.time and longest.time and not options.ignores_time
        try:
            if len(column.cells) != len(longest.cells) and not has_times:
                raise DataError(f"It has {len(column.cells):,} rows, not {len(longest.cells):,}.")
            if column.number not in taken:
                columns.numbers(column, options)
                y.append((columns.name_of(column.number, column), column))
        except DataError as error:
            notes.append(f"Left out {column.name!r}. {error}")
    if not y:
        raise DataError(" ".join(["There is no column of numbers.", *notes[:1]]))
    return chosen._replace(y=y)
