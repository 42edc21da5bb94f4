"""Descriptions that print in a terminal, show in a notebook and convert to JSON."""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from typing import TypeAlias

Cell: TypeAlias = str | int | float | None

# Notebooks would read a name between dollar signs as a formula.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of text and numbers under column headings."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]

    def records(self) -> list[dict[str, Cell]]:
        """Each row by column heading, with None for a number that JSON cannot hold."""
        return [dict(zip(self.columns, map(_finite, row), strict=True)) for row in self.rows]

    def __repr__(self) -> str:
        lines = [tuple(map(_text, row)) for row in (self.columns, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        layout = "  ".join(
            f"{{:{'>' if numeric else '<'}{width}}}"
            for numeric, width in zip(self._numeric(), widths, strict=True)
        )
        body = [layout.format(*line).rstrip() for line in lines]
        return "\n".join([_text(self.title), *body] if self.title else body)

    def _repr_html_(self) -> str:
        sides = ["right" if numeric else "left" for numeric in self._numeric()]

        def line(tag: str, cells: tuple[Cell, ...]) -> str:
            return "".join(
                f'<{tag} style="text-align:{side}">{_html(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )

        rows = [line("th", self.columns), *(line("td", row) for row in self.rows)]
        caption = f"<caption>{_html(self.title)}</caption>" if self.title else ""
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f'<table class="{_NO_MATHS}">{caption}{body}</table>'

    def _numeric(self) -> list[bool]:
        return [
            any(isinstance(row[index], int | float) for row in self.rows)
            for index in range(len(self.columns))
        ]


@dataclass(frozen=True)
class Headline:
    """What to read first: a table, findings in plain words, and that table as data."""

    table: Table = Table("", (), ())
    findings: tuple[str, ...] = ()
    records: tuple[Mapping[str, object], ...] = ()


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, labelled facts, tables, and notes on what to be careful about.

    That of a model has an ``headline``, which is worked out only when the summary is shown.
    """

    title: str
    facts: Mapping[str, Cell] = field(default_factory=dict)
    tables: tuple[Table, ...] = ()
    notes: tuple[str, ...] = ()
    headline: Callable[[], Headline] | None = field(default=None, compare=False)

    def extended(
        self,
        title: str | None = None,
        facts: Mapping[str, Cell] | None = None,
        tables: tuple[Table, ...] = (),
        notes: tuple[str, ...] = (),
    ) -> "Summary":
        """This summary with more in it."""
        merged = {**self.facts, **(facts or {})}
        tables, notes = self.tables + tables, self.notes + notes
        return replace(self, title=title or self.title, facts=merged, tables=tables, notes=notes)

    def as_json(self) -> dict[str, object]:
        """The summary as data that ``json.dumps`` takes."""
        facts = {label: _finite(value) for label, value in self.facts.items()}
        tables = {table.title: table.records() for table in self.tables}
        first: dict[str, object] = {"title": self.title}
        if self.headline:
            headline = self.headline()
            first |= {"responses": headline.records, "findings": headline.findings}
        return first | {"facts": facts, "tables": tables, "notes": self.notes}

    def text(self, width: int | None = None) -> str:
        """The summary for a terminal, with facts and notes folded at ``width`` if it is given."""

        def folded(lead: str, cell: Cell) -> str:
            text = _text(cell)
            lines = (
                [text]
                if width is None
                else textwrap.wrap(
                    text, max(width - len(lead), 20), break_long_words=False, break_on_hyphens=False
                )
            )
            return lead + ("\n" + " " * len(lead)).join(lines)

        widest = max(map(len, self.facts), default=0)
        facts = [folded(f"  {_text(label):<{widest}}  ", v) for label, v in self.facts.items()]
        notes = "\n".join(folded("Note: ", note) for note in self.notes)
        tables = (str(table) for table in self.tables if table.rows)
        headline = self.headline() if self.headline else Headline()
        findings = "\n".join(folded("Finding: ", finding) for finding in headline.findings)
        first = "\n\n".join(
            filter(None, [str(headline.table) * bool(headline.table.rows), findings])
        )
        head = "\n".join([_text(self.title), *[f"\n{first}\n"] * bool(first), *facts])
        return "\n\n".join(filter(None, [head.strip("\n"), *tables, notes]))

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        facts = "".join(
            f'<tr><th style="text-align:left">{_html(label)}</th>'
            f'<td style="text-align:left">{_html(value)}</td></tr>'
            for label, value in self.facts.items()
        )
        headline = self.headline() if self.headline else Headline()
        parts = [
            f"<h3>{_html(self.title)}</h3>" if self.title else "",
            headline.table._repr_html_() if headline.table.rows else "",
            *(f'<p class="finding">{_html(finding)}</p>' for finding in headline.findings),
            f'<table class="facts">{facts}</table>' if facts else "",
            *(table._repr_html_() for table in self.tables if table.rows),
            *(f'<p class="note">{_html(note)}</p>' for note in self.notes),
        ]
        return f'<div class="{_NO_MATHS}">{"".join(parts)}</div>'


def printable(text: str) -> str:
    """``text`` on one line, without the control codes that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.5g}"
    return "" if cell is None else printable(str(cell))


def _html(cell: Cell) -> str:
    return escape(_text(cell))


def _finite(cell: Cell) -> Cell:
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell
