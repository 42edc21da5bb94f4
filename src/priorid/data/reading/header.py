"""What the rows above a table say besides the names: units and the sample time."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import TypeAlias

from priorid.data.reading.cells import Kind, decimal_marks, kind
from priorid.data.reading.columns import SAMPLE_TIME, folded
from priorid.data.reading.units import cell_unit, heading_unit, is_units, without_unit

Row: TypeAlias = list[str]


def cell_at(row: Sequence[str], index: int) -> str:
    """A cell of a row that may be short."""
    return row[index] if index < len(row) else ""


def from_key_value_rows(above: list[Row], width: int) -> list[Row]:
    """A row of names and one of units, in place of rows such as ``Name;u;Name;y``.

    Scopes write each channel's settings like this, with the keys above its time column.
    """
    keyed = {
        folded(row[0]): index
        for index, row in enumerate(above)
        if len(row) >= width > 1 and len(set(row[: width - 1 : 2])) == 1
    }
    step = next((key for key in keyed if SAMPLE_TIME.fullmatch(without_unit(key))), None)
    if "name" not in keyed or step is None:
        return above
    if kind(above[keyed[step]][1]) != Kind.VALUE or not (unit := heading_unit(step)):
        return above
    rows: list[Row] = [[] for _ in above]
    names = above[keyed["name"]][1:width:2]
    units = above[keyed["unit"]][1:width:2] if "unit" in keyed else [""] * len(names)
    rows[keyed["name"]] = [cell for name in names for cell in ("time", name)]
    rows[keyed[step]] = [f"[{cell}]" for own in units for cell in (unit, cell_unit(own))]
    return rows


def unit_row(above: list[Row], under: list[Row], width: int) -> Row:
    """The units among the rows ``under`` the names, or in a row that is labelled as units."""
    labelled = (
        ["", *row[1:]]
        for row in above
        if len(row) >= width and re.fullmatch(r"(y_)?units?(_label)?:?", folded(row[0]))
    )
    return next(filter(is_units, [*under, *labelled]), [])


def stated_sample_time(above: list[Row]) -> float | None:
    """The number beside or under a label such as "Sample interval", unless a unit follows it."""
    for row, below in zip_longest(above, above[1:], fillvalue=list[str]()):
        for index, label in enumerate(row):
            label = re.sub(r"([(\[]s[)\]])?[:=]?$", "", folded(label))
            unit = cell_at(row, index + 2)
            if SAMPLE_TIME.fullmatch(label) and (unit == "s" or kind(unit) != Kind.TEXT):
                return positive(cell_at(row, index + 1)) or positive(cell_at(below, index))
    return None


def positive(cell: str) -> float | None:
    """The number in ``cell``, if it is above zero."""
    plain = cell.replace(",", ".")
    if decimal_marks(cell) and re.fullmatch(r"[\d]*\.?\d+([eE][-+]?\d\d?)?", plain.strip()):
        return float(plain) or None
    return None
