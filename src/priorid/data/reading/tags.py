"""Tables with a row for each tag and time, as historians export them. Each tag is a channel."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorid.arrays import Mask
from priorid.data.reading.cells import SAMPLE, Kind, decimal_marks, kind
from priorid.data.reading.clock import PERHAPS_TIME
from priorid.data.reading.columns import VALUE_WORDS, Column, Columns, Time, folded, require_width
from priorid.data.reading.monitor import printed
from priorid.data.reading.options import Key, Options
from priorid.data.reading.quality import is_quality, without_bad
from priorid.data.reading.time_column import find_time
from priorid.data.reading.units import cell_unit
from priorid.errors import DataError

_TAG = re.compile(
    r"(tag|var(iable)?|signal|channel|point|item|sensor|metric|param(eter)?|field|entity|node)"
    r"(name|id|index|path)?|name|id|key|topic"
)
_VALUE = re.compile(rf"(var|tag|point|real|float|mess)?({VALUE_WORDS})|state")
_UNIT = re.compile(r"(eng(ineering)?)?units?|uom")


def by_tag(columns: Columns, keys: Sequence[Key], options: Options) -> Columns | None:
    """A column for each tag, if the table has tags. ``keys`` are what the user asks for."""
    labels = sorted(filter(_may_hold_tags, columns.all), key=lambda c: not _TAG.fullmatch(c.word))
    found = {key: columns.find(key) for key in keys} if labels else {}
    absent = {folded(str(key)) for key, column in found.items() if column is None}
    for label in sorted(labels, key=lambda label: not _holds_any(label, absent)):
        beside = [
            column
            for column in columns.all
            if column is not label
            and (column.struct, len(column.cells)) == (label.struct, len(label.cells))
        ]
        values = [column for column in beside if _VALUE.fullmatch(column.word)]
        changes = _changes(label)
        is_sure = _holds_any(label, absent) or (
            bool(values)
            and (_TAG.fullmatch(label.word) or changes.sum() > 0.1 * len(changes))
            and all(column is None or column in values for column in found.values())
            and 1 < len(label.cells.unique()) <= len(label.cells) / 2
        )
        if not is_sure and changes.sum() <= len(changes) / 4:
            continue
        time = find_time(columns, label, [label, *values], options)
        shared = ~np.any([*map(_changes, time)], axis=0) if time else np.zeros_like(changes)
        # Rows at one time that differ in a label cannot be samples of one signal.
        if is_sure or (shared.sum() > len(shared) / 4 and changes[shared].mean() > 0.9):
            if not time and not options.ignores_time:
                raise DataError(
                    f"Column {label.name!r} holds tags, and none was found to hold their times. "
                    f"Name it with time= (--time). {columns.offer()}"
                )
            if values := values or [c for c in beside if _holds_numbers(c, time)]:
                return _pivoted(columns, label, time, values, beside)
    return None


def _may_hold_tags(column: Column) -> bool:
    if is_quality(column) or _UNIT.fullmatch(column.word) or _VALUE.fullmatch(column.word):
        return False
    if _TAG.fullmatch(column.word):
        return column.is_text or column.first.isdigit()
    return column.is_text and kind(column.first) == Kind.TEXT


def _holds_any(label: Column, names: set[str]) -> bool:
    return bool(names) and not names.isdisjoint(folded(_name(tag)) for tag in label.distinct)


def _holds_numbers(column: Column, time: Time) -> bool:
    is_time = column.number in [part.number for part in time] or PERHAPS_TIME.fullmatch(column.word)
    return bool(decimal_marks(column.first)) and not is_time and not is_quality(column)


def _changes(column: Column) -> Mask:
    """Which of the first rows differ from the row before."""
    top = np.array(column.cells[:SAMPLE].cast(pa.string()).to_pylist(), dtype=object)
    return top[1:] != top[:-1]


def _name(tag: object) -> str:
    if isinstance(tag, float):
        return f"{tag:.0f}"
    return " ".join(unicodedata.normalize("NFKC", printed(str(tag))).split())


def _near_misses(names: list[str]) -> list[str]:
    """Tags U and u may well be two signals, or one that was typed in two ways."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(folded(name).strip("."), []).append(name)
    return [
        f"The tags {group} are spelled nearly alike, and were kept apart."
        for group in groups.values()
        if len(group) > 1
    ]


def _pivoted(
    columns: Columns, label: Column, time: Time, values: list[Column], beside: list[Column]
) -> Columns:
    require_width(len(label.distinct) * len(values))
    for quality in filter(is_quality, beside):
        values = [without_bad(value, quality, columns.notes) for value in values]
    names = list(dict.fromkeys(map(_name, label.distinct)))
    columns.notes.extend(_near_misses(names))
    numbers = np.array([*map(names.index, map(_name, label.distinct)), len(names)], dtype=np.int16)
    places = pc.index_in(label.cells, pa.array(label.distinct, label.cells.type))
    codes = numbers[np.asarray(places.fill_null(len(label.distinct)))]
    order, stops = np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)).tolist()
    if untagged := len(codes) - stops[len(names) - 1]:
        columns.notes.append(f"Skipped rows that have no tag: {untagged:,}.")

    time, values = tuple(c.taken(order) for c in time), [value.taken(order) for value in values]
    units = next((c.cells for c in beside if _UNIT.fullmatch(c.word) and c.is_text), None)
    tags: list[Column] = []
    for name, start, stop in zip(names, [0, *stops], stops, strict=False):
        own = tuple(part.taken(slice(start, stop)) for part in time)
        unit = "" if units is None else cell_unit(units[int(order[start])].as_py() or "")
        tags += [
            replace(
                value.taken(slice(start, stop)),
                number=number,
                heading=name if len(values) == 1 else f"{name}.{value.name}",
                unit=unit or value.unit,
                aliases=(name,),
                time=own,
            )
            for number, value in enumerate(values, len(tags) + 1)
        ]
    return replace(columns, all=tags, facts={**columns.facts, "Tags": f"in {label.name!r}"})
