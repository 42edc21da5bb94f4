"""Tables in which each channel, or each group of channels, has a time column of its own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorid.arrays import Mask, Vector
from priorid.data.reading.cells import SAMPLE, Kind, kind
from priorid.data.reading.clock import has_stamps
from priorid.data.reading.columns import TIME_WORDS, VALUE_WORDS, Column, Columns, Time, folded
from priorid.data.reading.options import Key, Options
from priorid.data.reading.quality import is_quality, without_bad
from priorid.data.reading.time_column import with_neighbours
from priorid.data.reading.units import TIME_UNITS, cell_unit, without_unit
from priorid.errors import DataError

_CAPITAL = re.compile(r"(?<![^\W_])T(?![^\W\d_])")  # As a word, or before a number.
_TIME = re.compile(rf"(?i){TIME_WORDS}|x_value|{_CAPITAL.pattern}")
_DIGITS = re.compile(r"[-+0-9.,' eE]+")
_PLAIN_WORD = re.compile(rf"{TIME_WORDS}|stamp|t|{TIME_UNITS}|{VALUE_WORDS}")


def with_own_times(columns: Columns, keys: Sequence[Key], options: Options) -> Columns:
    """``columns`` with several time columns handed to their channels. ``keys`` are no times."""
    asked = {folded(str(key)) for key in keys}
    hinted = [
        column
        for column in columns.all
        if has_stamps(column)
        or (
            _TIME.search(column.heading.removeprefix(column.struct))
            and not asked & {folded(column.heading), str(column.number)}
        )
    ] or _every_other(columns, asked, options)
    if options.time is not None or len(hinted) < 2:
        return columns
    found = {time[0].number: time for time in (with_neighbours(columns, c) for c in hinted)}
    times = [time for time in found.values() if _advances(columns, time, options)]
    used = {part.number for time in times for part in time}
    signals = [c for c in columns.all if c.number not in used and not c.time]
    own = _by_place(times, signals) | _by_name(times, signals)
    if not own:
        return columns

    used = {part.number for time in own.values() for part in time}
    flags = {c.number: c for c in signals if is_quality(c)}
    owned = [c for c in signals if c.number in own and c.number not in flags]
    counts = Counter(own[column.number][0].number for column in owned)
    changed = {}
    for column in _renamed(owned, own):
        time, quality = own[column.number], flags.get(column.number + 1)
        if quality and counts[time[0].number] == 1:
            column = without_bad(column, quality, columns.notes)
        # The columns are of different lengths, and the shorter ones end in empty cells.
        rows = np.flatnonzero(_is_filled(column) | _is_filled(time[0]))
        changed[column.number] = replace(
            column.taken(rows), time=tuple(part.taken(rows) for part in time)
        )
    kept = [changed.get(c.number, c) for c in columns.all if c.number not in used]
    return replace(columns, all=kept)


def _every_other(columns: Columns, asked: set[str], options: Options) -> list[Column]:
    """Without names: the odd columns, if all of them run through the same range."""
    odd = columns.all[::2]
    if len(columns.all) % 2 or any(c.heading or str(c.number) in asked for c in odd):
        return []
    numbers = [_numbers(columns, column, options) for column in odd]
    if len(odd) < 2 or min(map(len, numbers)) < 2:
        return []
    ends = np.array([each[[0, -1]] for each in numbers])
    return odd if np.ptp(ends, axis=0).max() <= 0.05 * np.ptp(ends[0]) else []


def _numbers(columns: Columns, column: Column, options: Options) -> Vector:
    try:
        values = columns.numbers(column, options)
    except DataError:
        return np.empty(0)
    return values[~np.isnan(values)]


def _advances(columns: Columns, time: Time, options: Options) -> bool:
    """Whether most of the first rows have a time of their own, unlike a date or a dead time."""
    top = [part.taken(slice(SAMPLE)) for part in time]
    texts = [part.cells.cast(pa.string()).fill_null("").to_pylist() for part in top]
    if has_stamps(time[0]):
        cells = [row for row in zip(*texts, strict=True) if kind(row[0].strip()) != Kind.NOTHING]
        return len(set(cells)) >= len(cells) / 2
    # A cell that is no time must not hide the column: reading it will name the cell.
    rows = [row for row, text in enumerate(texts[0]) if _DIGITS.fullmatch(text)]
    numbers = _numbers(columns, top[0].taken(np.array(rows, dtype=int)), options)
    few, many = sorted(int((sign * np.diff(numbers) > 0).sum()) for sign in (1, -1))
    return len(numbers) > 0 and few <= many / 10 and many >= (len(numbers) - 1) // 2


def _words(column: Column) -> set[str]:
    """What a heading says besides "time", "value" and a unit."""
    heading = without_unit(column.heading.removeprefix(column.struct)).lower()
    return {
        word for word in re.findall(r"[^\W\d_]+|\d+", heading) if not _PLAIN_WORD.fullmatch(word)
    }


def _by_name(times: list[Time], signals: list[Column]) -> dict[int, Time]:
    """As ``t_valve`` belongs to ``valve``, and ``TI1 Time`` to ``TI1 Value``."""

    def key(column: Column) -> tuple[object, ...]:
        return column.struct, len(column.cells), *sorted(_words(column))

    named = {key(time[0]): time for time in times if _words(time[0])}
    own = {column.number: named[key(column)] for column in signals if key(column) in named}
    return own if len({time[0].number for time in own.values()}) > 1 else {}


def _by_place(times: list[Time], signals: list[Column]) -> dict[int, Time]:
    """In text and sheets, a time column serves the columns up to the next one of its style."""

    def style(time: Time) -> object:
        after = next((c for c in signals if c.number > time[0].number), time[0])
        remark = {word for word in _words(time[0]) - _words(after) if not word.isdigit()}
        heading, is_short = time[0].heading, not re.search(TIME_WORDS, time[0].word)
        if has_stamps(time[0]):
            return "stamps"
        # A capital T is as likely a temperature, unless the whole heading comes again.
        return heading if is_short and _CAPITAL.search(heading) else (is_short, bool(remark))

    times = [time for time in times if time[0].lines is not None and style(time) == style(times[0])]
    if len(times) < 2 or not signals:
        return {}
    come_after = signals[0].heading and signals[0].number < times[0][0].number
    come_after = come_after and signals[-1].number < times[-1][0].number
    own: dict[int, Time] = {}
    for time in times[::-1] if come_after else times:
        own |= {c.number: time for c in signals if (c.number < time[0].number) == bool(come_after)}
    return own if len({time[0].number for time in own.values()}) > 1 else {}


def _renamed(signals: list[Column], own: dict[int, Time]) -> list[Column]:
    """Where all are called "Value", the tags are in another header row, or above the times."""
    choices = [
        [name for each in (column, own[column.number][0]) for name in (each.heading, *each.aliases)]
        for column in signals
    ]
    for names in zip(*choices, strict=False):
        are_units = [*map(cell_unit, names)] == [column.unit for column in signals]
        if all(names) and len(set(names)) == len(names) and not are_units:
            signals = [replace(c, heading=name) for c, name in zip(signals, names, strict=True)]
            break
    bare = re.compile(rf"(?i)[ ._-]+({VALUE_WORDS})$")
    return [replace(c, aliases=(*c.aliases, bare.sub("", c.heading))) for c in signals]


def _is_filled(column: Column) -> Mask:
    if column.is_text:
        return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(column.cells), "").fill_null(False))
    return ~np.asarray(column.cells.is_null(nan_is_null=True))
