"""Finding the block of numbers, and its names, among titles, settings, units and totals."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorid.arrays import Mask
from priorid.data.reading.cells import Cells, Kind, decimal_marks, kind, proven_marks
from priorid.data.reading.columns import (
    SAMPLE_TIME,
    TIME_WORDS,
    Column,
    Columns,
    folded,
    require_width,
)
from priorid.data.reading.header import (
    Row,
    cell_at,
    from_key_value_rows,
    positive,
    stated_sample_time,
    unit_row,
)
from priorid.data.reading.units import cell_unit, heading_unit, is_units, without_unit
from priorid.errors import DataError

Profile: TypeAlias = tuple[Kind, ...]

HEADER_ROWS = 4
_FOOTER_ROWS = 50
_COUNTER = re.compile(rf".*({TIME_WORDS}).*|[tknis#]|ms|millis|id|no\.?|index|sample|step|row")
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average|avg|min(imum)?|max(imum)?):?", re.I)


@dataclass(frozen=True)
class Layout:
    """Where the table lies in the first ``rows`` of a file.

    Its rows are those with the commonest ``profile``: the same kind of cell in each column.
    """

    rows: list[Row]
    profile: Profile
    count: int  # How many rows have the profile.
    typical: int  # The first of them.
    markers: Collection[str]  # The user's words for a missing value.

    @classmethod
    def of(cls, rows: list[Row], markers: Collection[str]) -> "Layout | None":
        """The layout of ``rows``, or None if they hold no numbers."""
        kind_of = cache(kind)
        profiles = [_trimmed([kind_of(cell) for cell in row]) for row in rows]
        counts = Counter(profile for profile in reversed(profiles) if Kind.VALUE in profile)
        if not counts:
            return None
        best = max(counts, key=lambda profile: counts[profile] * profile.count(Kind.VALUE))
        return cls(rows, best, counts[best], profiles.index(best), markers)

    @cached_property
    def valued(self) -> list[int]:
        """The columns that hold values."""
        return [index for index, held in enumerate(self.profile) if held == Kind.VALUE]

    @cached_property
    def width(self) -> int:
        """The number of cells in the table's longest row."""
        width = max(map(len, self.rows[self.start :]))
        require_width(width)
        return width

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the table's numbers prove."""
        return proven_marks({cell for row in self.rows[self.start :] for cell in row})

    @cached_property
    def start(self) -> int:
        """The first row of the table. It may have holes, so it need not be typical."""
        start = self.typical
        for index in reversed(range(self.typical)):
            row = self.rows[index]
            if self._is_label(row):
                break
            if any(row):
                start = index
        counting = [str(number) for number in range(len(self.valued))]
        numbered = list(filter(None, self.rows[start])) == counting and len(counting) > 1
        if numbered and not any(map(any, self.rows[:start])):  # A DataFrame without names.
            below = self.rows[start + 1 : start + 2]
            return start + any("." in row[-1] for row in below if row)
        return start

    def columns(self, body: list[Cells], above: list[Row], facts: dict[str, str]) -> Columns:
        """Name the cells from ``start`` on, and leave out the rows that are not samples."""
        above = self._past_row_names(from_key_value_rows(above, self.valued[-1] + 1))
        header = self.header(above)
        names = [] if header is None else above[header]
        others = [] if header is None else self._candidates(above)
        under = range(self.start if header is None else header + 1, self.start)
        units = unit_row(above, [above[i] for i in others if i in under], self.valued[-1] + 1)
        notes = [_skipped(i, above[i]) for i in under if Kind.VALUE in self._kinds(above[i])]
        last = next(filter(any, reversed(above)), [])
        if not names and len(last) > 1 and set(map(kind, last)) == {Kind.TEXT}:
            notes.append(f"{last[:9]} has too few names for the {self.valued[-1] + 1} columns.")

        keep = self._samples(body, notes)
        again = np.flatnonzero(_rows_like(body, names, self.valued[0]) & keep if names else [])
        keep[again] = False
        if not keep.any():
            raise DataError("There are no rows of numbers.")
        first = self.start + 1
        lines: Any = range(first, first + len(keep))
        if not keep.all():
            lines, body = np.flatnonzero(keep) + first, [cells.filter(keep) for cells in body]

        dt, columns = stated_sample_time(above), []
        for index, cells in enumerate(body):
            name, filled = cell_at(names, index), len(cells) - cells.null_count
            if filled == 1 < len(cells) and SAMPLE_TIME.fullmatch(folded(name)):
                dt = positive(cells.drop_null()[0].as_py())
            elif filled and index >= len(names) > 0 and self._is_signal(index):
                raise DataError(
                    f"Line {lines[pc.index(cells.is_valid(), True).as_py()]} has more values than "
                    f"there are names, {names}. Is the separator also used inside numbers?"
                )
            elif filled and (names or filled == len(cells) or self._is_signal(index)):
                aliases = tuple(cell_at(above[i], index) for i in others)
                unit = heading_unit(name) or cell_unit(cell_at(units, index))
                name = re.sub(r"^'(?=[-+=@])", "", name)  # As spreadsheets protect a formula.
                columns.append(Column(index + 1, name, cells, unit, aliases, lines=lines))
        facts["Names"] = "none" if header is None else f"on line {header + 1}"
        facts["Numbers"] = f"on lines {lines[0]:,} to {lines[-1]:,}"
        restarts = tuple(bisect(lines, row + first) for row in again)
        return Columns(columns, facts, notes, {"": dt} if dt else {}, restarts)

    def _samples(self, body: list[Cells], notes: list[str]) -> Mask:
        """Which rows are neither empty nor part of a footer."""
        keep = ~_rows_like(body, [], self.valued[0])
        for row in range(len(keep) - 1, 0, -1)[:_FOOTER_ROWS]:
            line = [
                "" if cell is None else str(cell).strip() for cell in (c[row].as_py() for c in body)
            ]
            if any(line) and not self._is_label(line) and not self._is_total(line):
                break
            if any(line):
                notes.append(_skipped(self.start + row, line))
            keep[row] = False
        end = len(keep) - keep[::-1].argmax()
        if empty := end - np.count_nonzero(keep):
            first = self.start + keep.argmin() + 1
            notes.append(f"Skipped empty or comment lines: {empty:,}, the first at line {first}.")
        return keep

    def header(self, above: list[Row]) -> int | None:
        """The row of ``above`` that names the columns: not units, and with the most names."""

        def merit(index: int) -> tuple[bool, bool, int, bool, int]:
            names = {cell_at(above[index], column) for column in self.valued} - {""}
            words = sum(kind(name) != Kind.VALUE for name in names)
            times = sum(
                bool(re.fullmatch(TIME_WORDS, folded(without_unit(c)))) for c in above[index]
            )
            # Several time columns have one name, so their tags would outnumber them.
            return not is_units(above[index]), times > 1 and words > 1, words, times > 0, index

        return max(self._candidates(above), key=merit, default=None)

    def _past_row_names(self, above: list[Row]) -> list[Row]:
        """R writes no name above the names of the rows, so its header is one field short."""
        header, cells = self.header(above), len(self.rows[self.typical])
        short = [
            index
            for index, row in [*enumerate(above)][-HEADER_ROWS:]
            if len(row) == cells - 1
            and sum(kind(name) == Kind.TEXT for name in row) == len(self.profile) - 1 > 1
        ]
        if not short or (header is not None and above[header][self.valued[-1]]):
            return above
        rows, last = [row for row in self.rows[self.start :] if any(row)], short[-1]
        names, labels = above[last], [row[0] for row in rows]
        if _COUNTER.fullmatch(folded(without_unit(names[0]))) or len(set(labels)) < len(labels):
            return above
        if all(map(decimal_marks, labels)):
            counts = np.diff([int(label) for label in labels if label.isdecimal()])
            # In 1,0,5 the last comma may be a decimal mark.
            is_split = all(cell.lstrip("-").isdecimal() for row in rows for cell in row if cell)
            if is_split or np.count_nonzero(counts == 1) < len(labels) / 2:
                return above
        return [*above[:last], ["", *names], *above[last + 1 :]]

    def _candidates(self, above: list[Row]) -> list[int]:
        """The last rows above the table that reach across it, as a title does not."""
        filled = [i for i, row in enumerate(above) if re.search(r"\w|%", "".join(row))]

        def reaches(row: Row) -> bool:
            columns = self.valued if sum(map(bool, row)) > 1 else self.valued[1:] or self.valued
            return len(row) > self.valued[-1] and any(row[column] for column in columns)

        return [index for index in filled[-HEADER_ROWS:] if reaches(above[index])]

    def _kinds(self, row: Row) -> list[Kind]:
        return [kind(cell_at(row, column)) for column in self.valued]

    def _is_label(self, row: Row) -> bool:
        """Whether ``row`` has words in place of values, and is not a sample with a bad cell."""
        row = ["nan" if cell.lower() in self.markers and cell else cell for cell in row]
        kinds = self._kinds(row)
        if Kind.VALUE in kinds:
            return kinds[0] == Kind.TEXT and not re.search(r"\b\d", row[self.valued[0]])
        cells = [cell for column in self.valued if (cell := cell_at(row, column))] or row
        return Kind.TEXT in map(kind, cells) or set("".join(row)) == {"-"}

    def _is_total(self, row: Row) -> bool:
        """Whether ``row`` is labelled as a total. A column of words may say "max" of a sample."""
        usual = self.rows[self.typical]
        return any(
            cell != usual[0] if index == 0 else kind(cell_at(usual, index)) != Kind.TEXT
            for index, cell in enumerate(row)
            if _TOTAL.fullmatch(cell)
        )

    def _is_signal(self, column: int) -> bool:
        """Whether a nameless column holds values and not the settings of an instrument."""
        kinds = {kind(cell_at(row, column)) for row in self.rows[self.start :]}
        return column in self.valued or kinds - {Kind.NOTHING} == {Kind.VALUE}


def _trimmed(kinds: list[Kind]) -> Profile:
    while kinds and kinds[-1] == Kind.NOTHING:
        kinds.pop()
    return tuple(kinds)


def _skipped(index: int, row: Row) -> str:
    return f"Skipped line {index + 1:,}, which is not a sample: {' '.join(row).strip()[:60]!r}."


def _rows_like(body: list[Cells], row: Row, first: int) -> Mask:
    """Which rows of ``body`` equal ``row``. Column ``first`` rules most of them out."""
    same = np.ones(len(body[0]), dtype=bool)
    for index in sorted(range(len(body)), key=lambda i: (body[i].type != pa.float64(), i != first)):
        cells, wanted = body[index], cell_at(row, index)
        if cells.type != pa.float64():
            equal = pc.equal(pc.ascii_trim_whitespace(cells), wanted).fill_null(not wanted)
        elif wanted or not cells.null_count:
            return np.zeros_like(same)
        else:
            equal = cells.is_null()
        same &= np.asarray(equal)
        if not same.any():
            break
    return same
