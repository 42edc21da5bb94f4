"""What a cell of text holds, and a column of such cells as numbers."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorid.arrays import Vector
from priorid.data.reading.stamps import is_stamp
from priorid.errors import DataError

Cells: TypeAlias = Any
"""An Arrow array. An empty cell is null."""

# What programs, spreadsheets and plant historians write where they have no value.
SHEET_ERROR = r"n/a|nv|[a-z/0]+[!?]"  # After a #.
STATUS = (
    r"bad([ _][a-z_ ]+)?|(i/o )?timeout|shutdown|intf shut|(comm|calc) (fail(ed|ure)?|off)|failed"
    r"|no (data|sample|result|value)|scan off|configure|pt created|(over|under) ?range|unit down"
    r"|out of serv(ice)?|not connect(ed)?|(arc )?off-?line|invalid( data)?|uncertain|questionable"
    r"|set to bad|unavailable|unknown|\[-\d+\] .*"
)
NO_VALUE = rf"|[-+]?nan|n/?a|n\.a\.|null|none|nat|missing|-+|\?|{STATUS}|#({SHEET_ERROR})"
SAMPLE = 2_000  # The rows that are looked at to learn how a file is written.

_GROUPING = {".": "[,' ]", ",": "[.' ]"}
_NUMBER = {
    mark: rf"[-+]?((\d+|[1-9]\d?\d?({group}\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)([ed][-+]?\d+)?"
    r"|[-+]?inf(inity)?"
    for mark, group in _GROUPING.items()
}
_MATCHERS = {mark: re.compile(pattern).fullmatch for mark, pattern in _NUMBER.items()}
_SPELLINGS = {"\u2212": "-", "\u00a0": " ", "\u202f": " ", "true": "1", "false": "0"}


class Kind(Enum):
    """What a cell holds. A value is a number or a date stamp."""

    NOTHING = 0
    VALUE = 1
    TEXT = 2


def kind(cell: str) -> Kind:
    """What ``cell`` holds."""
    if decimal_marks(cell) or is_stamp(cell):
        return Kind.VALUE
    return Kind.NOTHING if re.fullmatch(NO_VALUE, cell.lower()) else Kind.TEXT


def decimal_marks(cell: str) -> str:
    """The decimal marks under which ``cell`` is a number: none, one or both."""
    cell = cell.strip().lower()
    for odd, plain in _SPELLINGS.items():
        cell = cell.replace(odd, plain)
    return "".join(mark for mark, matches in _MATCHERS.items() if matches(cell))


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell leaves no doubt about, as 1,5 does and 1,500 does not."""
    return set(map(decimal_marks, cells)) & set(_NUMBER)


def column_mark(cells: Cells, usual: Collection[str], name: str) -> str:
    """The decimal mark of a column. Where its cells could go either way, ``usual`` decides."""
    sample = [cell for cell in cells[:100].to_pylist() if cell and re.search("[.,]", cell)]
    if not sample:
        with suppress(pa.ArrowInvalid):
            cells.cast(pa.int64())
            return "."
    if not proven_marks(sample):
        sample = cells.filter(pc.match_substring_regex(cells, "[.,]"))[:SAMPLE].to_pylist()
    if proven := proven_marks(sample):
        return max(proven)
    for mark in _NUMBER:
        doubtful = [cell for cell in sample if mark in cell and decimal_marks(cell)]
        if doubtful and mark not in usual:
            raise DataError(
                f"In column {name!r}, the {mark!r} in {min(doubtful)!r} may mark decimals or "
                "thousands. Give the decimal mark: decimal='.' or ',' (--decimal)."
            )
        if doubtful:
            return mark
    return "."


def numbers(cells: Cells, mark: str, markers: list[str], where: Callable[[int], str]) -> Vector:
    """Text as numbers, with NaN where it has no value. ``where`` names a row's place."""
    with suppress(pa.ArrowInvalid):
        return _plain(cells, mark)
    with suppress(pa.ArrowInvalid):  # Words among plain numbers: only they take the slow way.
        is_word, values = np.asarray(pc.greater(cells, "@").fill_null(False)), np.empty(len(cells))
        values[~is_word], rows = _plain(cells.filter(~is_word), mark), np.flatnonzero(is_word)
        values[rows] = _spelled(cells.take(rows), mark, markers, lambda row: where(rows[row]))
        return values
    with suppress(pa.ArrowInvalid):
        return _plain(pc.utf8_trim_whitespace(cells), mark)
    return _spelled(cells, mark, markers, where)


def _plain(cells: Cells, mark: str) -> Vector:
    """Numbers that Arrow reads, but for their decimal mark. A point is then no decimal mark."""
    if mark != ".":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), mark, ".")
    return floats(cells)


def _spelled(cells: Cells, mark: str, markers: list[str], where: Callable[[int], str]) -> Vector:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    absent = "|".join([NO_VALUE, *map(re.escape, markers)])
    text = pc.if_else(pc.match_substring_regex(text, f"^({absent})$"), None, text)
    for odd, plain in _SPELLINGS.items():
        text = pc.replace_substring(text, odd, plain)
    row = pc.index(pc.match_substring_regex(text, f"^({_NUMBER[mark]})$"), False).as_py()
    if row >= 0:
        raise DataError(
            f"{where(row)} holds {cells[row].as_py()[:40]!r}; expected a number such as "
            f"-12{mark}5. Correct it, or name it as a marker with missing= (--missing)."
        )
    text = pc.replace_substring_regex(text, _GROUPING[mark], "")
    return floats(pc.replace_substring(pc.replace_substring(text, mark, "."), "d", "e"))


def floats(cells: Cells) -> Vector:
    """Arrow's own conversion, which rounds correctly."""
    return np.asarray(pc.cast(cells, pa.float64(), safe=False))
