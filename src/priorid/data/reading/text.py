"""Tables in text: the encoding, the separator, and the cells."""

import csv
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import chardet
import pyarrow.compute as pc

from priorid.data.reading import monitor
from priorid.data.reading.cells import SAMPLE, Cells, Kind, decimal_marks, kind
from priorid.data.reading.columns import Columns
from priorid.data.reading.header import Row
from priorid.data.reading.layout import HEADER_ROWS, Layout
from priorid.data.reading.options import Options
from priorid.data.reading.records import holds_records, read_records
from priorid.data.reading.splitting import COMMENT, number_columns, text_columns
from priorid.data.reading.stamps import is_compact, is_date, is_stamp
from priorid.errors import DataError

# In order of preference: a comma may be a decimal mark, and a space may be part of a stamp.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
# A few names among numbers cannot tell one code page from another, so only one is tried.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
HEAD_BYTES = 1 << 20
_HEAD_NUMBERS = 1_500  # Enough of the table to outweigh whatever stands above it.
# A quoted cell may hold line ends, as a name with its unit below it does.
_LINE = re.compile(rb'(?:(?<![^,;\t\r\n])"[^"]{0,200}"|[^\r\n])*+(?:\r\n|\r|\n|\Z)')
_JSON = re.compile(rb'\s*(\[\s*)?{\s*"')
_WORDS = re.compile(rb'\n([A-Za-z\[*>=][^\r\n"]*)(?![^\r\n])')


def read_text(raw: bytes, options: Options) -> Columns:
    """The columns of text in any of its forms."""
    raw, encoding = _as_utf8(raw, options.encoding)
    if holds_records(raw):
        columns = read_records(raw)
        return replace(columns, facts={"Format": f"text in {encoding}", **columns.facts})
    if _JSON.match(raw) and raw.rstrip().endswith((b"]", b"}")):
        raise DataError("This is one JSON document; expected JSON lines, an object on each line.")
    notes: list[str] = []
    raw = monitor.as_table(raw, notes) if monitor.is_stamped(raw) else raw
    head = _head(raw)
    separator, layout = _best_layout(head, options.markers)
    body = raw[sum(map(len, head[: layout.start])) :]
    if cut := _unfinished_line(body, separator, layout):
        notes.append(f"Skipped the last line, which breaks off: {_decoded(cut)[:60]!r}.")
    body = _without_messages(body.removesuffix(cut), separator, layout, notes)
    cells = text_columns(body, separator, layout.width, layout.start)
    columns = _named(cells, head, separator, layout, encoding)
    columns.notes.extend(notes)
    return columns


def read_long_text(path: Path, top: bytes, options: Options) -> Columns | None:
    """What ``read_text`` gives, several times sooner, for a clean file that starts with ``top``."""
    if b"\0" in top or b"\n" not in top:
        return None
    top, encoding = _as_utf8(top[: top.rindex(b"\n") + 1], options.encoding)
    if holds_records(top) or _JSON.match(top) or monitor.is_stamped(top):
        return None
    head = _head(top)
    separator, layout = _best_layout(head, options.markers)
    row = layout.rows[layout.typical]
    numeric = [i for i in layout.valued if not is_stamp(row[i]) and not is_compact(row[i])]
    marks = [options.decimal] if options.decimal else [*layout.marks] or ["."] * (separator != ";")
    split = partial(number_columns, path, separator, layout.width, layout.start)
    # The values of tags are often mixed with words, so they stay text until a tag is chosen.
    is_plain = numeric and len(marks) == 1 and (separator == " " or Kind.TEXT not in layout.profile)
    cells = (is_plain and split(numeric, marks[0])) or split([], ".")
    return _named(cells, head, separator, layout, encoding) if cells else None


def _named(
    cells: list[Cells], head: list[bytes], separator: str, layout: Layout, encoding: str
) -> Columns:
    facts = {"Format": f"text in {encoding}, separated by {_SEPARATORS[separator]}"}
    columns = layout.columns(cells, _above(head, separator, layout), facts)
    if separator == " ":
        _require_full_rows(columns, layout)
    return replace(columns, marks=layout.marks or _usual_marks(separator, layout))


def _unfinished_line(body: bytes, separator: str, layout: Layout) -> bytes:
    """The last line, if the logger stopped within it. Its last number may lack digits."""
    lines = body[-HEAD_BYTES:].splitlines()[-2:]
    if len(lines) < 2 or body.endswith((b"\n", b"\r")):
        return b""
    before, last = (_split(_decoded(line), separator) for line in lines)
    is_short = len(last) <= layout.valued[-1] < len(before)
    return lines[1] if is_short and Kind.VALUE in map(kind, last) else b""


def _without_messages(body: bytes, separator: str, layout: Layout, notes: list[str]) -> bytes:
    """``body`` with empty lines in place of words that a device printed between its samples."""
    usual = layout.rows[layout.typical]
    if layout.valued[0] or len(layout.valued) < 2 or usual[0][:1].isalpha():
        return body
    messages: list[tuple[int, str]] = []

    def blanked(line: re.Match[bytes]) -> bytes:
        cells = _split(text := _decoded(line[1]), separator)
        values = [kind(cell) == Kind.VALUE for cell in cells]
        is_row = len(cells) == len(usual) or 2 * sum(values) >= len(layout.valued) < len(cells) + 1
        if is_row or not cells or kind(cells[0]) != Kind.TEXT or cells[0].lower() in layout.markers:
            return line[0]
        number = 0 if messages else layout.start + body.count(b"\n", 0, line.start()) + 2
        messages.append((number, text))
        return b"\n"

    cleaned = _WORDS.sub(blanked, body)
    notes += monitor.message_notes(messages)
    return cleaned


def _as_utf8(raw: bytes, encoding: str | None) -> tuple[bytes, str]:
    if encoding is None:
        found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
        encoding = found["encoding"] or "utf-8"
    try:
        return raw.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except (LookupError, UnicodeError) as error:
        raise DataError(
            f"Cannot read this as {encoding} ({error}), nor as a binary format that priorid "
            "knows. If it is text, give its encoding= (--encoding), such as cp1251 or shift_jis."
        ) from None


def _head(raw: bytes) -> list[bytes]:
    """The first lines, with their ends."""
    lines: list[bytes] = []
    numbers = 0
    for line in _LINE.finditer(raw, 0, HEAD_BYTES):
        enough = len(lines) == SAMPLE or (numbers > _HEAD_NUMBERS and len(lines) > 60)
        if line.end() == HEAD_BYTES and not lines:
            raise DataError(f"The first line is over {HEAD_BYTES:,} bytes long; expected a table.")
        if enough or line.end() == HEAD_BYTES:
            break
        lines.append(line[0])
        numbers += len(re.findall(rb"[\d.]+", line[0]))
    return lines


def _split(line: str, separator: str) -> Row:
    if separator == " ":
        line = line.replace("\t", " ").strip(" ")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _decoded(line: bytes) -> str:
    return " ".join(line.decode(errors="replace").splitlines())


def _best_layout(head: list[bytes], markers: list[str]) -> tuple[str, Layout]:
    """The separator that cuts most rows alike, and leaves no numbers stuck together."""
    lines = ["" if COMMENT.match(line) else _decoded(line) for line in head]
    layouts = {}
    for separator in _SEPARATORS:
        if separator == " " or any(separator in line for line in lines):
            layout = Layout.of([_split(line, separator) for line in lines], markers)
            if layout and (separator == " " or len(layout.rows[layout.typical]) > 1):
                layouts[separator] = layout
    if not layouts:
        found = (
            f"it starts with {first[:60]!r}"
            if (first := next(filter(None, lines), ""))
            else "it is empty"
        )
        raise DataError(f"There are no rows of numbers in the first {SAMPLE:,} lines; {found}.")
    most = max(layout.count for layout in layouts.values())

    def merit(separator: str) -> tuple[bool, float, bool]:
        layout = layouts[separator]
        row = layout.rows[layout.typical]
        values = sum(len(row[column]) for column in layout.valued)
        share = values / (values + sum(map(len, filter(_holds_values, row))))
        named = layout.header(layout.rows[: layout.start]) is not None
        return 4 * layout.count >= most, share, named or separator not in ", "

    best = max(layouts, key=merit)
    return best, layouts[best]


def _holds_values(cell: str) -> bool:
    """Whether ``cell`` is text only because it was not cut at the right separator."""
    pieces = (kind(piece.strip()) for piece in re.split(r"[,;|\t]", cell))
    words = (kind(word) == Kind.VALUE for word in cell.split())
    return kind(cell) == Kind.TEXT and (Kind.VALUE in pieces or all(words))


def _above(head: list[bytes], separator: str, layout: Layout) -> list[Row]:
    """The lines above the table in its columns. Names may stand in a comment."""
    lines = [_decoded(line) for line in head[: layout.typical + 1]]
    above = [
        re.sub(r"^(#|%(?=\s*\w)|//)", lambda m: " " * len(m[0]), x) for x in lines[: layout.start]
    ]
    if separator != " ":
        return [_split(line, separator) for line in above]
    near = [index for index, line in enumerate(above) if line.strip()][-HEADER_ROWS:]
    rows = [_aligned(x, lines[layout.typical]) if i in near else [] for i, x in enumerate(above)]
    if len(rows) > 1 and 0 < sum(map(bool, rows[-1])) < sum(map(bool, rows[-2])):
        wrapped = [word if word[:1].isalpha() else "" for word in rows[-1]]
        if "" in rows[-2]:  # Names that are set over their columns may wrap.
            rows[-2:] = [" ".join(pair).strip() for pair in zip(rows[-2], wrapped, strict=True)], []
    return rows


def _aligned(line: str, typical: str) -> Row:
    """A name for each column of space-aligned text, or nothing if the words do not fit them."""
    values = _split(typical, " ")
    phrases = list(re.finditer(r"[^\s#]\S*(?: \S+)*", line))
    with_units = re.findall(r"\S+(?: [(\[][^)\]]{0,40}[)\]])?", line)
    stamped = len(values) > 1 and is_date(values[0]) and is_stamp(values[1])
    for names in [phrase[0] for phrase in phrases], with_units, _split(line, " "):
        names = [name.strip('"') for name in names]
        if len(names) == len(values):
            return names
        if stamped and len(names) == len(values) - 1:
            return [names[0], "", *names[1:]]
    row, fields = [""] * len(values), list(re.finditer(r"\S+", typical))
    for phrase in phrases:
        under = [
            i for i, f in enumerate(fields) if f.start() < phrase.end() and phrase.start() < f.end()
        ]
        if len(under) != 1 or len(fields) != len(row) or row[under[0]]:
            return names if len(names) == len(values) - 1 else []  # R names no row names.
        row[under[0]] = phrase[0]
    return row


def _require_full_rows(columns: Columns, layout: Layout) -> None:
    """Between spaces an empty cell leaves no trace, and its neighbours slip into its place."""
    for column in columns.all:
        if column.number == layout.valued[-1] + 1 and column.cells[:-1].null_count:
            row = pc.index(column.cells.is_null(), True).as_py()
            raise DataError(
                f"{column.where(row)} is empty, and with spaces as separators it "
                "is unclear which value the line lacks. Write NaN in its place."
            )


def _usual_marks(separator: str, layout: Layout) -> set[str]:
    """What 1,500 and 1.500 mean in a file that has no number to settle it."""
    if separator != ";":
        return {"."}
    for index, held in enumerate(layout.profile):
        cells = [row[index] for row in layout.rows[layout.start :] if len(row) > index]
        grouped = any(re.search("[.,]", cell) and decimal_marks(cell) for cell in cells)
        if held == Kind.VALUE and grouped and any(re.fullmatch(r"-?\d{3}", c) for c in cells):
            return set()  # 990 beside 1.010 looks like thousands.
    return {".", ","}
