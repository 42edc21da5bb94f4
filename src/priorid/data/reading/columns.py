"""The columns of a file, whatever its format, and how a name or number finds one."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from priorid.arrays import Indices, Vector
from priorid.data.reading import cells
from priorid.data.reading.options import Key, Options
from priorid.data.reading.units import BRACKETED, without_unit
from priorid.errors import DataError

MAX_COLUMNS = 5_000
SAMPLE_TIME = re.compile(r"ts|dt|delta_?[xt]|x?increment|sampl(e|ing)_?(time|interval|period)")
TIME_WORDS = "time|timestamp|datetime|date|elapsed|epoch|temps|zeit|tiempo|tempo|tijd|tid"
VALUE_WORDS = "val|valuey?|reading|wert|valeur|valor"

Lines: TypeAlias = range | Indices | None
"""The line of each row, in a file that has lines."""
Time: TypeAlias = tuple["Column", ...]
"""A time column, or the date and the time of day that make one. Empty if there is none."""


@dataclass(frozen=True, eq=False)
class Column:
    """The cells under one heading. ``aliases`` come from the other rows of the header."""

    number: int
    heading: str
    cells: cells.Cells
    unit: str = ""
    aliases: tuple[str, ...] = ()
    struct: str = ""  # What the heading of a field starts with, such as "run.".
    in_table: bool = False  # Whether that struct is a table.
    time: Time = ()  # Its own, if the file keeps times for each channel.
    lines: Lines = None

    @property
    def name(self) -> str:
        """The heading, or ``column 3`` if there is none."""
        return self.heading or f"column {self.number}"

    @property
    def is_text(self) -> bool:
        """Whether the cells are yet to be parsed."""
        return self.cells.type in (pa.string(), pa.large_string())

    @cached_property
    def word(self) -> str:
        """The heading in bare letters, without its unit or the struct that it is a field of."""
        heading = BRACKETED.sub("", self.heading.removeprefix(self.struct)).lower()
        return re.sub(r"^\w+\.(?=[^\W\d])|[\W_]", "", heading)

    @cached_property
    def element(self) -> tuple[str, ...]:
        """Its place in an array of structs or cells: ``("2",)`` for ``runs(2).u`` and ``u{2}``."""
        return tuple(re.findall(r"(?<=\()\d+(?=\)\.)|(?<={)\d+(?=})", self.heading))

    @cached_property
    def distinct(self) -> list[Any]:
        """The different cells that are not empty, in the order in which they come."""
        return self.cells.unique().drop_null().to_pylist()

    @cached_property
    def first(self) -> str:
        """The first cell that holds something, as text."""
        with suppress(pa.ArrowException):
            for cell in self.cells.drop_null()[: cells.SAMPLE].cast(pa.string()):
                if cells.kind(text := cell.as_py().strip()) != cells.Kind.NOTHING:
                    return text
        return ""

    def taken(self, rows: slice | Indices) -> "Column":
        """Some of its rows."""
        if isinstance(rows, slice):
            lines = None if self.lines is None else self.lines[rows]
            return replace(self, cells=self.cells[rows], lines=lines)
        if isinstance(lines := self.lines, range):
            return replace(self, cells=self.cells.take(rows), lines=rows + lines.start)
        return replace(
            self, cells=self.cells.take(rows), lines=None if lines is None else lines[rows]
        )

    def where(self, row: int) -> str:
        """The place of a cell, for a message."""
        place = f"Row {row + 1}" if self.lines is None else f"Line {self.lines[row]}"
        return f"{place} of column {self.name!r}"


@dataclass(frozen=True)
class Columns:
    """What a file holds, with ``facts`` on how it is written and ``notes`` on what was left out."""

    all: list[Column]
    facts: dict[str, str]
    notes: list[str] = field(default_factory=list)
    stated_dt: Mapping[str, float] = field(default_factory=dict)  # By struct; "" is the file.
    restarts: tuple[int, ...] = ()  # The rows before which the header comes again.
    marks: Collection[str] = (".",)  # What marks decimals in a number such as 1,500 or 1.500.

    def __post_init__(self) -> None:
        if not self.all:
            raise DataError("There is no column of numbers.")

    def find(self, key: Key) -> Column | None:
        """The column that ``key`` means. An exact name wins over a near one and over a number."""
        if isinstance(key, Integral):
            return next((c for c in self.all if c.number == key), None)
        name, near = str(key), folded(str(key))
        for matches in (
            lambda c: c.heading == name,
            lambda c: folded(c.heading) == near,
            lambda c: near in (str(c.number), f"column{c.number}"),
            lambda c: (
                near
                in map(folded, (BRACKETED.sub("", c.heading), without_unit(c.heading), *c.aliases))
            ),
        ):
            found = list(filter(matches, self.all)) if near else []
            if len(found) > 1:
                raise DataError(
                    f"{name!r} fits several columns: {listing(found)}. Give the exact name or "
                    "the number."
                )
            if found:
                return found[0]
        return None

    def elements(self) -> dict[str, "Columns"]:
        """For each element of an array of structs or cells: its columns, and those outside."""
        return {
            ", ".join(element): replace(
                self, all=[c for c in self.all if c.element in ((), element)]
            )
            for element in sorted(
                {c.element for c in self.all} - {()}, key=lambda e: [*map(int, e)]
            )
        }

    def separated(self, key: Key) -> list[Key]:
        """The keys in a list such as ``"u1,u2"``. A column with a comma in its name wins."""
        if not isinstance(key, str) or "," not in key or self.find(key):
            return [key]
        return [part.strip() for part in key.split(",")]

    def require(self, key: Key) -> Column:
        """The column that ``key`` means, or a message that lists those there are."""
        if column := self.find(key):
            return column
        raise DataError(f"There is no column {key!r} with values. {self.offer()}")

    def offer(self) -> str:
        """What there is to choose from, for a message."""
        text = f"The columns are: {listing(self.all)}."
        if not any(column.heading for column in self.all):
            text += " No line above the numbers has a name for each, so give their numbers."
        if sheet := self.facts.get("Sheet"):
            text += f" This is sheet {sheet!r}; choose another with sheet= (--sheet)."
        return text

    def name_of(self, key: Key, column: Column) -> str:
        """A channel name that finds ``column`` again: as it was asked for, unless by number."""
        if str(key) != str(column.number):
            return str(key)
        unique = sum(other.heading == column.heading for other in self.all) == 1
        return column.name if unique else f"column {column.number}"

    def dt_of(self, column: Column) -> float | None:
        """The one sample time that the file states, or else that of the column's own struct."""
        if len(stated := set(self.stated_dt.values())) == 1:
            return stated.pop()
        around = filter(column.struct.startswith, self.stated_dt)
        return self.stated_dt.get(max(around, key=len, default=""))

    def numbers(self, column: Column, options: Options) -> Vector:
        """The values of a column, with NaN for those that are missing."""
        where = column.where
        if column.is_text:
            mark = options.decimal or cells.column_mark(column.cells, self.marks, column.name)
            values = cells.numbers(column.cells, mark, options.markers, where)
        else:
            try:
                values = cells.floats(column.cells)
            except pa.ArrowException:
                raise DataError(f"{where(0)} holds {column.cells.type}, not a number.") from None
        for marker in filter(cells.decimal_marks, options.markers):
            value = cells.numbers(pa.array([marker]), cells.decimal_marks(marker)[0], [], where)
            if column.cells.type == pa.float32():
                value = value.astype(np.float32)
            values = np.where(values == value, np.nan, values)
        if (infinite := np.isinf(values)).any():
            row = int(infinite.argmax())
            raise DataError(
                f"{where(row)} is infinite. Correct it, or name it as a marker with "
                f"missing='{values[row]}' (--missing)."
            )
        return values


def folded(name: str) -> str:
    """``name`` without its case and spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def listing(columns: Iterable[Column], most: int = 40) -> str:
    """Numbers and headings, for a message."""
    items = [f"{c.number} {c.heading[:60]!r}" if c.heading else str(c.number) for c in columns]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")


def require_width(count: int) -> None:
    """Refuse a table that is too wide to be a log."""
    if count > MAX_COLUMNS:
        raise DataError(
            f"There are {count:,} columns; the limit is {MAX_COLUMNS:,}. Each sample needs a row."
        )
