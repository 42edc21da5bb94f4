"""Text whose lines name their own values: JSON lines, and ``name: value`` from a serial port."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from priorid.data.reading import monitor
from priorid.data.reading.cells import SAMPLE, decimal_marks, proven_marks
from priorid.data.reading.columns import Column, Columns, require_width
from priorid.data.reading.units import heading_unit, is_unit
from priorid.errors import DataError

Record: TypeAlias = dict[str, str]

_VALUE = re.compile(
    r"\s*[:=]\s*([-+]?(?:\d+(?::\d\d)*(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
    r"|-?[A-Za-z_]+\b(?!\s*[:=]))"
)
_ROW = re.compile(r'[\s"]*[-+.\d]|.*\d[,;|\t]\s*-?\d')
_NAME = re.compile(r"[^\W\d][^,;|\t]{0,60}")
_UNIT = re.compile(r"([^\s\d,;|.+-][^\s,;|]{0,11})?")


def holds_records(raw: bytes) -> bool:
    """Whether a name comes again on more lines than there are rows of a table."""
    lines = [monitor.split_stamp(line)[1] for line in monitor.typical_lines(raw)]
    records = [_record(line, {}) for line in lines]
    names = Counter(name for record in records for name in record)
    others = [line for line, record in zip(lines, records, strict=True) if not record]
    if not any(records[-2:]) and all(map(_ROW.match, lines[-2:])):
        return False  # Settings, and then a table.
    return max(names.values(), default=0) > max(len([*filter(_ROW.match, others)]), len(lines) > 1)


def read_records(raw: bytes) -> Columns:
    """A column for each name, and a row for each round of the names."""
    units: Record = {}
    numbered, messages = [], []
    lines = monitor.lines_of(raw)
    unfinished = 0 if raw.endswith((b"\n", b"\r")) else len(lines)
    for number, line in enumerate(lines, 1):
        stamp, rest = monitor.split_stamp(line)
        if record := _record(rest, units):
            numbered.append((number, stamp, record))
        elif rest.lstrip().startswith("{") and not stamp and number != unfinished:
            raise DataError(f"Line {number:,} holds {rest[:60]!r}; expected a JSON object.")
        elif rest.strip():
            messages.append((number, rest))

    counts = Counter(name for _, _, record in numbered for name in record)
    require_width(len(counts))
    if len(counts) * len(numbered) > 20 * len(raw) + 10**6:
        raise DataError(f"There are {len(counts):,} names, and few on each line; expected a table.")
    is_json = monitor.split_stamp(lines[numbered[0][0] - 1])[1].lstrip().startswith("{")
    rows = numbered if is_json else _rounds(numbered, counts)
    is_cut = rows[-1][0] == unfinished and not is_json
    if is_cut and len(rows) > 1 and len(rows[-1][2]) < len(rows[-2][2]):  # Digits may be lacking.
        messages.append((rows.pop()[0], lines[-1]))

    cells = {name: [record.get(name) or None for _, _, record in rows] for name in counts}
    if any(stamp for _, stamp, _ in rows):
        cells = {monitor.RECEIVED: [stamp or None for _, stamp, _ in rows]} | cells
    numbers = np.array([number for number, _, _ in rows])
    columns = [
        Column(
            number,
            name,
            pa.chunked_array([column], pa.string()),
            units.get(name) or heading_unit(name),
            (name.rpartition(".")[2],),
            lines=numbers,
        )
        for number, (name, column) in enumerate(cells.items(), 1)
    ]
    marks = proven_marks(cell for _, _, record in rows[:SAMPLE] for cell in record.values())
    facts = {"Lines": "JSON objects" if is_json else "names and values"}
    return Columns(columns, facts, monitor.message_notes(messages), marks=marks or {"."})


def _rounds(
    numbered: list[tuple[int, str, Record]], counts: Counter[str]
) -> list[tuple[int, str, Record]]:
    """A sample may take several lines. The next begins when the usual names start over."""
    least = max(counts.values()) / 2
    places = {name: place for place, name in enumerate(counts) if counts[name] >= least}
    rows: list[tuple[int, str, Record]] = []
    rare: Record = {}
    last = len(counts)
    for number, stamp, record in numbered:
        if not (usual := [places[name] for name in record if name in places]):
            rare |= record  # Such as a new set point, which belongs to the next sample.
            continue
        if min(usual) <= last:
            rows.append((number, stamp, {}))
        rows[-1][2].update(rare | record)
        rare, last = {}, max(usual)
    return rows


def _record(line: str, units: Record) -> Record:
    """The values on a line by their names, or nothing if it is a message. Adds to ``units``."""
    line = line.strip()
    if not line.startswith("{"):
        return _pairs(line, units)
    try:
        return dict(_flattened(json.loads(line.rstrip(","), parse_float=str, parse_int=str), ""))
    except (ValueError, RecursionError):
        return {}


def _flattened(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _flattened(item, f"{name}{number}")
    else:
        yield name, "" if value is None else str(value)


def _pairs(line: str, units: Record) -> Record:
    name, *pieces = _VALUE.split(line.removeprefix(">"))
    record, found = {}, {}
    for index, (value, after) in enumerate(zip(pieces[::2], pieces[1::2], strict=True), 1):
        unit, following = _unit_and_name(after, 2 * index == len(pieces))
        if not _NAME.fullmatch(name) or not _UNIT.fullmatch(unit):
            return {}
        record[name], found[name], name = value, unit, following
    if name or not any(decimal_marks(value) or value.lower() == "nan" for value in record.values()):
        return {}
    units |= {name: unit for name, unit in found.items() if unit}
    return record


def _unit_and_name(text: str, is_last: bool) -> tuple[str, str]:
    """Divide what stands between one value and the next."""
    unit, *name = re.split(r"\s*[,;|\t][\s,;|]*|(?<=\S) {2,}", text, maxsplit=1)
    if name or is_last:
        return unit.strip(), "".join(name).strip()
    first, _, rest = text.strip().partition(" ")
    return (first, rest) if rest and (text[0] != " " or is_unit(first)) else ("", text.strip())
