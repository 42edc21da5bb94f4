"""Finding the column that tells when each row was taken."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from priorid.data.reading import stamps
from priorid.data.reading.cells import decimal_marks
from priorid.data.reading.clock import PERHAPS_TIME, Clock, has_stamps, numeric_clock, read_clocks
from priorid.data.reading.columns import TIME_WORDS, Column, Columns, Time
from priorid.data.reading.grid import is_even
from priorid.data.reading.options import DateOrder, Options
from priorid.data.reading.units import TIME_UNITS, seconds_in, without_unit
from priorid.errors import DataError

_SURELY_TIME = re.compile(
    rf"({TIME_WORDS})({TIME_UNITS})?|t({TIME_UNITS})(?<!^t[shd])|seconds|millis"
)
_COMPARED_ROWS = slice(100_000)


def find_time(columns: Columns, near: Column, taken: Sequence[Column], options: Options) -> Time:
    """The time of the rows of ``near``: the column that the user names, or one not ``taken``."""
    rows = len(near.cells)
    if options.ignores_time:
        return ()
    if options.time is not None:
        column = columns.require(options.time)
        if len(column.cells) != rows:
            raise DataError(f"{column.name!r} has {len(column.cells)} rows; expected {rows}.")
        return with_neighbours(columns, column)
    if near.time:
        return near.time

    numbers = {column.number for column in taken}
    free = [c for c in columns.all if c.number not in numbers and len(c.cells) == rows]
    free = [column for column in free if not _is_one_stamp(column)]
    # A struct's own time comes before that of another, and a table keeps its time to itself.
    own = [c for c in free if c.struct == near.struct]
    others = [c for c in free if c.struct != near.struct and not c.in_table]
    others.sort(key=lambda c: -len(c.struct) if near.struct.startswith(c.struct) else 1)
    return _best(columns, own, options) or _best(columns, others, options)


def with_neighbours(columns: Columns, column: Column) -> Time:
    """``column`` with its neighbour, if one is the date of the other, and then with AM or PM."""
    parts = [column]
    if not has_stamps(column):
        return (column,)
    for other in columns.all:
        if abs(other.number - column.number) == 1 and len(parts) == 1 and has_stamps(other):
            pair = sorted([column, other], key=lambda c: (":" in c.first, c.number))
            if stamps.is_date(pair[0].first) and not re.search(r"[-/]|\d{4}$", pair[1].first[:10]):
                parts = pair
    after = next((c for c in columns.all if c.number == parts[-1].number + 1), None)
    return (*parts, after) if after and after.first.lower() in ("am", "pm") else tuple(parts)


def _best(columns: Columns, free: list[Column], options: Options) -> Time:
    sure = [column for column in free if _SURELY_TIME.fullmatch(column.word)]
    named = next((column for column in sure if decimal_marks(column.first)), None)
    stamped = next((with_neighbours(columns, c) for c in free if has_stamps(c)), ())
    if named and stamped and not has_stamps(named):
        return _more_credible(columns, named, stamped, options)
    if named or stamped:
        return with_neighbours(columns, named) if named else stamped
    nameless = not any(column.heading for column in columns.all)
    first = (
        next((column for column in columns.all if decimal_marks(column.first)), None)
        if nameless
        else None
    )
    for column in free:
        if _SURELY_TIME.fullmatch(column.word) and column.first:
            raise DataError(
                f"{column.name!r} holds {column.first[:40]!r}; expected a number or a stamp such "
                "as 2024-01-31 18:00:00. Ignore the times with time='none' (--time)."
            )
        hinted = (
            PERHAPS_TIME.fullmatch(column.word)
            or pa.types.is_duration(column.cells.type)
            or (re.fullmatch("ts|t?stamp", column.word) and re.match(r"1\d{9}", column.first))
            or column is first
        )
        if hinted and _rises(columns, column, options):
            return (column,)
    return ()


def _more_credible(columns: Columns, named: Column, stamped: Time, options: Options) -> Time:
    """Stamps overrule what a name says. Numbers that agree with them are usually the finer."""
    readings: list[Clock] = []
    top = tuple(column.taken(_COMPARED_ROWS) for column in stamped)
    orders: list[DateOrder | None] = [None, "dmy", "mdy"]
    for order in [options.date_order] if options.date_order else orders:
        with suppress(DataError):
            readings += read_clocks(columns, [top], replace(options, date_order=order))
            if order is None:
                break
    try:
        numbers = numeric_clock(columns, named.taken(_COMPARED_ROWS), options)
    except DataError:
        return stamped if readings else (named,)

    def agrees(span: float, clock: Clock) -> bool:
        steps = np.abs(np.diff(clock.times))
        resolution = steps[steps > 0].min(initial=np.inf) if (steps == 0).any() else 0
        return bool(abs(span - np.ptp(clock.times)) <= 0.02 * span + resolution)

    if not readings or (
        numbers.in_seconds and any(agrees(np.ptp(numbers.times), clock) for clock in readings)
    ):
        return (named,)
    if is_even((clock := readings[0]).times):
        return stamped
    sizes = {unit: seconds_in(unit) or 0 for unit in ("us", "ms", "s", "min", "h", "d")}
    units = [unit for unit, size in sizes.items() if agrees(size * np.ptp(numbers.written), clock)]
    if len(units) == 1:
        return (replace(named, unit=units[0]),)
    is_finer = len(np.unique(numbers.times)) > 1.05 * len(np.unique(clock.times))
    return (named,) if is_finer and not numbers.in_seconds else stamped


def _rises(columns: Columns, column: Column, options: Options) -> bool:
    """Whether a column is the time, and not a dead time or a temperature T."""
    try:
        times = numeric_clock(columns, column, options).times
    except DataError:
        if column.heading == "t":
            raise
        return False
    steps = np.diff(times)
    if np.count_nonzero(steps > 0) <= 9 * np.count_nonzero(steps < 0):
        return False
    if without_unit(column.heading) in ("", "T") and not is_even(times):
        if np.mean(steps > 0) > 0.9:
            columns.notes.append(
                f"{column.name!r} rises unevenly. If it is the time, give time= (--time)."
            )
        return False
    return True


def _is_one_stamp(column: Column) -> bool:
    """Whether every row has the same stamp, as the day of a test or a version such as 1.10.12."""
    cells = column.cells
    ends_agree = len(cells) > 1 and cells[0] == cells[-1]
    return ends_agree and has_stamps(column) and len(cells.unique()) == 1
