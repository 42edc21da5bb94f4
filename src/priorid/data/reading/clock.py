"""The times in a time column, and their unit."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorid.arrays import Vector
from priorid.data.reading import stamps
from priorid.data.reading.columns import TIME_WORDS, Column, Columns, Lines, Time
from priorid.data.reading.options import Options
from priorid.data.reading.units import BRACKETED, TIME_UNITS, seconds_in
from priorid.errors import DataError

PERHAPS_TIME = re.compile(rf".*({TIME_WORDS}).*|t|secs?")


@dataclass(frozen=True)
class Clock:
    """The time of each row: in seconds if the file tells the unit, else in its own numbers."""

    name: str
    written: Any  # The stamps or numbers as the file has them.
    times: Vector
    unit: float | None  # In seconds.
    lines: Lines

    @property
    def in_seconds(self) -> bool:
        """Whether the file tells the unit."""
        return self.unit is not None

    @property
    def is_newest_first(self) -> bool:
        """Whether the times mostly fall."""
        if self.times[-1] >= self.times[0]:
            return False
        steps = np.diff(self.times)
        return bool(np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0))

    def reversed(self) -> "Clock":
        """The times from the last row to the first."""
        lines = None if self.lines is None else self.lines[::-1]
        return replace(self, times=self.times[::-1], lines=lines)


def has_stamps(column: Column) -> bool:
    """Whether ``column`` holds dates or times of day."""
    if pa.types.is_temporal(column.cells.type):
        return not pa.types.is_duration(column.cells.type)
    compact = stamps.is_compact(column.first) and PERHAPS_TIME.fullmatch(column.word)
    return bool(compact) or stamps.is_stamp(column.first)


def read_clocks(columns: Columns, sources: Sequence[Time], options: Options) -> list[Clock]:
    """A clock for each of ``sources``, all from one origin. Equal sources share a clock."""
    distinct: list[Time] = []
    places = []
    for source in sources:
        alike = (n for n, other in enumerate(distinct) if _are_equal(source, other))
        places.append(next(alike, len(distinct)))
        distinct += [source] * (places[-1] == len(distinct))

    stamped = [has_stamps(source[0]) for source in distinct]
    if all(stamped):
        clocks = _stamped(distinct, options)
    elif not any(stamped):
        clocks = [numeric_clock(columns, source[0], options) for source in distinct]
        clocks = [_in_unit_of(clocks, clock) for clock in clocks]
    if len(set(stamped)) > 1 or len({clock.in_seconds for clock in clocks}) > 1:
        raise DataError(
            f"The time columns {[source[0].name for source in distinct]} cannot be compared; "
            "expected stamps in all, or numbers that all have a unit or all lack one. If the "
            "rows belong together, name one of them with time= (--time)."
        )
    return [clocks[place] for place in places]


def numeric_clock(columns: Columns, column: Column, options: Options) -> Clock:
    """The clock of a column of numbers or durations."""
    if pa.types.is_duration(column.cells.type):
        ticks = column.cells.cast(pa.duration("ns")).cast(pa.int64())
        column = replace(column, cells=ticks, unit="ns")
    values = columns.numbers(column, Options(decimal=options.decimal))
    if not -1e100 < values.min() <= values.max() < 1e100:
        absent = ~(np.abs(values) < 1e100)
        raise DataError(
            f"{column.where(int(absent.argmax()))} has no time. Fill it in, or ignore the times "
            "with time='none' (--time)."
        )
    unit = _unit(column, values)
    times = values if unit in (None, 1) else values * unit
    return Clock(column.name, values, times, unit, column.lines)


def _in_unit_of(others: list[Clock], clock: Clock) -> Clock:
    """A clock without a unit has that of another whose numbers it overlaps."""
    for other in () if clock.unit else others:
        ends = [(each.written.min(), each.written.max()) for each in (clock, other)]
        if other.unit and max(ends)[0] <= min(ends)[1]:
            return replace(clock, times=clock.times * other.unit, unit=other.unit)
    return clock


def _are_equal(first: Time, second: Time) -> bool:
    cells = [[(column.cells, column.unit) for column in time] for time in (first, second)]
    return first is second or cells[0] == cells[1]


def _stamped(sources: list[Time], options: Options) -> list[Clock]:
    """All stamps are read at once, so that they have one origin and one order of day and month."""
    written = [
        pc.binary_join_element_wise(*(c.cells.cast(pa.string()) for c in source), " ")
        if len(source) > 1
        else source[0].cells
        for source in sources
    ]
    alike = len({cells.type for cells in written}) == 1
    whole = [cells if alike else cells.cast(pa.string()) for cells in written]
    starts = [0, *accumulate(map(len, written))][:-1]

    def where(row: int) -> str:
        number = bisect(starts, row) - 1
        return sources[number][0].where(row - starts[number])

    chunks = pa.chunked_array([chunk for cells in whole for chunk in cells.chunks])
    times = np.split(stamps.seconds(chunks, options.date_order, where, starts), starts[1:])
    return [
        Clock(" ".join(c.heading for c in s).strip() or "time", cells, own, 1.0, s[0].lines)
        for s, cells, own in zip(sources, written, times, strict=True)
    ]


def _unit(column: Column, values: Vector) -> float | None:
    """The seconds in one unit of a time column, if its cells, its name or its size tell."""
    suffix = re.sub(rf"^({TIME_WORDS}|t)(?=({TIME_UNITS})$)", "", column.word)
    last = re.split(r"[\W_]", column.heading)[1:][-1:]  # As in elapsed_time_ms.
    for word in column.unit, *BRACKETED.findall(column.heading), suffix, *last:
        if unit := seconds_in(word):
            return unit
    for unit in 1.0, 1e-3, 1e-6, 1e-9:
        if 1e9 < values[0] * unit < 3e9:  # Counted from 1970.
            return unit
    if 30_000 < values[0] < 60_000 and len(values) > 1:  # A spreadsheet counts days from 1900.
        step = abs(float(np.median(np.diff(values)))) * stamps.DAY
        whole = round(step)
        if "date" in column.word or (whole and 3600 % whole == 0 and abs(step - whole) < 0.02):
            return stamps.DAY
    return None
