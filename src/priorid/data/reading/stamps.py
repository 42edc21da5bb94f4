"""Dates and times of day, however they are spelled, as seconds."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorid.arrays import Vector
from priorid.errors import DataError

DAY = 86_400
_CHUNK = 1 << 16
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)"
    rf"|\d\d?[-/. ]*{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_YEARLESS = rf"\d\d?[-/]\d\d?|\d\d?\.\d\d?\.|\d\d?[-/. ]*{_MONTH}|{_MONTH} +\d\d?"
_CLOCK = (
    r"(?P<hour>\d{1,4})[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-6]\d)(?::(?P<ticks>\d+))?)?"
    r"(?:[.,](?P<part>\d+))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?"
)
_STAMP = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:(?P<date>{_DATE})(?:[t_, ]*|[-/])|(?P<yearless>{_YEARLESS})[t_, ]+"
    rf"|(?P<days>-?\d+) days?,? ?\+?|[t_, ]*)(?:{_CLOCK})?$"
)
_COMPACT = (
    r"((?:19[7-9]|20[0-4])\d)(0[1-9]|1[0-2])([0-3]\d)(?:[t_ ]?([0-2]\d):?([0-5]\d):?([0-5]\d)?)?"
)
_match = re.compile(_STAMP).match


def is_stamp(cell: str) -> bool:
    """Whether ``cell`` is a date, a time of day or both, and not a number such as 10.25."""
    found = _match(cell.strip().lower())
    return bool(found and (found["date"] or found["days"] or found["second"] or ":" in cell))


def is_compact(cell: str) -> bool:
    """Whether ``cell`` is a stamp such as 20240131180000, which only a column's name can tell."""
    return bool(re.fullmatch(_COMPACT + r"(\.\d+)?z?", cell.lower()))


def is_date(cell: str) -> bool:
    """Whether ``cell`` is a date alone."""
    return bool(re.fullmatch(_DATE, cell.strip().lower()))


def seconds(
    cells: Any, order: str | None, where: Callable[[int], str], starts: Sequence[int]
) -> Vector:
    """The seconds from the first stamp to each.

    ``where`` names a row's place. At each of ``starts``, the stamps of another channel begin.
    """
    if not cells.null_count and not pa.types.is_integer(cells.type):
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # ISO 8601 is quick.
                return _elapsed(cells, pa.timestamp("ns", zone))

    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string())))
    if is_compact(text[0].as_py() or ""):
        text = pc.replace_substring_regex(text, f"^{_COMPACT}", r"\1-\2-\3 \4:\5:\6")
        text = pc.replace_substring_regex(text, " ::$|:$", "")
    parts = pc.extract_regex(text, _STAMP)

    def given(name: str) -> Any:
        return pc.fill_null(pc.not_equal(pc.struct_field(parts, name), ""), False)

    def number(name: str, prefix: str = "") -> Vector:
        digits = pc.binary_join_element_wise(prefix, pc.struct_field(parts, name), "")
        return np.asarray(pc.if_else(given(name), digits, "0").cast(pa.float64()))

    dated = next((name for name in ("date", "yearless") if pc.any(given(name)).as_py()), None)
    valid = given(dated) if dated else pc.or_(given("hour"), given("days"))
    if (row := pc.index(valid, False).as_py()) >= 0:
        raise DataError(
            f"{where(row)} holds {str(cells[row].as_py() or '')[:40]!r}; expected a stamp such as "
            "2024-01-31 18:00:00. Correct it, or ignore the times with time='none' (--time)."
        )
    hour, half = number("hour"), pc.struct_field(parts, "half")
    hour = np.where(given("half"), hour % 12 + 12 * np.asarray(pc.equal(half, "pm")), hour)
    offset = 60 * number("zone") + np.copysign(number("zone_minute"), number("zone"))
    clock = 60 * (60 * hour + number("minute") - offset) + number("second") + number("part", ".")
    if digits := pc.max(pc.utf8_length(pc.struct_field(parts, "ticks"))).as_py():
        if number("ticks").max() < 60 and digits < 3 and not dated:
            raise DataError(
                f"{where(0)} holds {cells[0].as_py()!r}, which may end in seconds, hundredths or "
                "frames. Ignore the times with time='none' and dt=STEP (--time, --dt)."
            )
        clock += number("ticks") / 10**digits  # Some loggers leave out the zeros in front.
    if dated:
        return _with_dates(pc.struct_field(parts, dated), clock - clock[0], order, starts)
    if pc.any(given("days")).as_py():
        clock += DAY * number("days")
        return clock - clock[0]

    period = DAY
    if pc.match_substring_regex(text[:1], r"^\d+:\d\d[.,]\d+$")[0].as_py():  # Minutes: 59:58.5.
        fraction = np.where(given("second"), number("second", "."), number("part", "."))
        clock, period = 60 * hour + number("minute") + fraction, 3600
    return _unwrapped(clock - clock[0], period, starts)


def _unwrapped(times: Vector, period: float, starts: Sequence[int]) -> Vector:
    """Times that go on rising where the stamps start over, as at midnight."""
    turns = [
        np.cumsum(np.diff(part, prepend=part[0]) < -period / 2) - round(part[0] / period)
        for part in np.split(times, starts[1:])
    ]
    return times + period * np.concatenate(turns)


def _elapsed(cells: Any, stamp: Any) -> Vector:
    """Arrow's own conversion, in chunks that stay in cache and share the cores."""
    origin, times = cells[:1].cast(stamp).cast(pa.int64())[0].as_py(), np.empty(len(cells))

    def convert(start: int) -> None:
        ticks = np.asarray(cells[start : start + _CHUNK].cast(stamp).cast(pa.int64()))
        np.divide(ticks - origin, 1e9, out=times[start : start + _CHUNK])

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(convert, range(0, len(cells), _CHUNK)))
    return times


def _with_dates(dates: Any, clock: Vector, order: str | None, starts: Sequence[int]) -> Vector:
    """Add the days to ``clock``, with day and month in the one order that makes sense."""
    distinct = pc.unique(dates)
    spelled, which = distinct.to_pylist(), np.asarray(pc.index_in(dates, distinct))
    orders = ["dmy"] if "." in spelled[0] else ["dmy", "mdy"] + ["ymd"] * ("-" in spelled[0])
    readings: list[Vector] = []
    failures = []
    for candidate in [order] if order else orders:
        # Dates without a year are in a leap year only if they need to be.
        year = 2001 if all(_day(text, candidate, 2001) for text in spelled) else 2000
        days = [_day(text, candidate, year) for text in spelled]
        if 0 in days:
            failures.append(days.index(0))
            continue
        times = (np.array(days) - days[0])[which] * DAY + clock
        if not is_date(spelled[0]):
            times = _unwrapped(times, (366 if year == 2000 else 365) * DAY, starts)
        if not any(np.array_equal(times, other) for other in readings):
            readings.append(times)
    if not readings:
        raise DataError(
            f"{spelled[max(failures)]!r} is not a date, or not in the order of the others. "
            "Correct it, or give date_order='dmy', 'mdy' or 'ymd' (--date-order)."
        )
    if len(readings) > 1:  # A log that runs through midnight goes on with the next day.
        readings = [
            times
            for times in readings
            if max(np.abs(np.diff(part)).max(initial=0) for part in np.split(times, starts[1:]))
            < DAY
        ]
    if len(readings) != 1:
        raise DataError(
            f"Dates such as {spelled[-1]!r} may have the day or the month first. Give "
            "date_order='dmy', 'mdy' or 'ymd' (--date-order)."
        )
    return readings[0]


def _day(text: str, order: str, unstated_year: int) -> int:
    """The number of the day, or 0 if there is no such date."""
    fields = re.findall(r"\d+", text)
    if month := re.search("[a-z]{3}", text):
        fields, order = [str(_MONTHS.index(month[0]) + 1), *fields], "mdy"
    if len(fields) == 2:
        fields, order = [*fields, str(unstated_year)], order.replace("y", "") + "y"
    elif len(fields[0]) == 4:
        order = "ymd"
    elif len(fields[2]) == 4 and order == "ymd":
        return 0
    year, number, day = (int(fields[order.index(letter)]) for letter in "ymd")
    try:
        return date(year if year > 99 else 1969 + (year - 69) % 100, number, day).toordinal()
    except ValueError:
        return 0
