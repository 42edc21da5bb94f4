"""The lines of a table as columns of cells, by Arrow's and pandas' parsers."""

import io
import mmap
import re
import warnings
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from priorid.data.reading.cells import SHEET_ERROR, Cells
from priorid.errors import DataError

COMMENT = re.compile(rf"(?i)#(?<![^\r\n]#)(?!(?:{SHEET_ERROR})(?:[\s,;|]|$))[^\r\n]*".encode())
"""A line that starts with #, but not with a spreadsheet's error such as #N/A."""
_PLAIN_NO_VALUE = ["", "NaN", "nan", "NA"]
# Before 3.1, pandas' own conversion gets the last digit of many numbers wrong.
_EXACT = (
    {}
    if [*map(int, pd.__version__.split(".")[:2])] >= [3, 1]
    else {"float_precision": "round_trip"}
)
_PIECE = 1 << 20  # Bytes: few enough to stay in the cache.


def text_columns(body: bytes, separator: str, width: int, skipped: int) -> list[Cells]:
    """The cells of ``body`` as text, with a row for every line. ``skipped`` lines came before."""
    body = _uncommented(body)
    lines = body.count(b"\n" if b"\n" in body else b"\r")
    if width * lines > 20 * len(body) + 10**6:
        raise DataError(f"Some lines have {width:,} cells and most have few; expected a table.")
    columns = _even_rows(body, separator, width) or _any_rows(body, separator, width, skipped)
    if len(columns[0]) < lines:  # A quote that is left open swallows the rows below it.
        for cells in columns:
            swallowed = pc.match_substring_regex(cells, r"[\r\n].*\d[,;|\s]+-?\d")
            if (row := pc.index(swallowed, True).as_py()) >= 0:
                raise DataError(f"A quote on line {skipped + row + 1} is not closed there.")
    return columns


def number_columns(
    path: Path, separator: str, width: int, skipped: int, numeric: Collection[int], mark: str
) -> list[Cells] | None:
    """A shortcut for a long file: its ``numeric`` columns are never held as text.

    None at the first sign of anything that ``text_columns`` would treat with more care.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raw:
        above = [raw.readline().rstrip() for _ in range(skipped)]
        if any(b"\r" in line or line.count(b'"') % 2 for line in above):
            return None  # pandas would count these lines in another way.
        found = _held(raw, b'\0#"' if len(numeric) < width else b"\0#")
        if b"\0" in found:
            return None
        try:
            if b"#" in found or not numeric:
                columns = _in_pieces(raw, separator, width, numeric, mark)
            else:
                columns = _from_disk(path, raw, separator, width, skipped, numeric, mark)
        except (ValueError, TypeError, OverflowError):
            return None
    text = (cells for cells in columns if b'"' in found and cells.type != pa.float64())
    return None if any(pc.any(pc.match_substring(c, "\n")).as_py() for c in text) else columns


def _held(raw: mmap.mmap, characters: bytes) -> bytes:
    """Those of ``characters`` that the rest of a file holds."""
    starts = range(raw.tell(), len(raw), _PIECE)
    return bytes({c for a in starts for c in characters if raw.find(b"%c" % c, a, a + _PIECE) >= 0})


def _from_disk(
    path: Path,
    raw: mmap.mmap,
    separator: str,
    width: int,
    skipped: int,
    numeric: Collection[int],
    mark: str,
) -> list[Cells]:
    """pandas is the quickest with numbers, but gives NaN for an empty or absent cell too."""
    types = dict.fromkeys(numeric, float)
    with warnings.catch_warnings(action="ignore"):  # Of mixed types, which Arrow refuses.
        frame = _frame(path, separator, width, _PLAIN_NO_VALUE, types, skipped, mark)
    holes = np.isnan(frame[max(numeric)].to_numpy())
    if holes[-1] and raw[-1] not in b"\r\n":
        raise ValueError("The logger may have stopped within the last line.")
    # Short lines between spaces are refused, and empty ones are no samples.
    matters = holes.any() and (separator == " " or frame[holes].isna().all(axis=1).any())
    if matters and _held(raw, b"nN"):
        raise ValueError("An empty cell cannot be told from a NaN.")
    return [_cells(frame[index], index in numeric, nulls=matters) for index in frame]


def _in_pieces(
    raw: mmap.mmap, separator: str, width: int, numeric: Collection[int], mark: str
) -> list[Cells]:
    """The rest of a file by Arrow. Only the pieces that have comments are searched for them."""
    ends = [raw.tell()]
    while ends[-1] < len(raw):
        ends.append(raw.find(b"\n", ends[-1] + _PIECE) + 1 or len(raw))

    def parse(start: int, stop: int) -> Any:
        return _table(_uncommented(raw[start:stop]), separator, width, numeric, mark)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return pa.concat_tables(pool.map(parse, ends, ends[1:])).columns


def _uncommented(text: bytes) -> bytes:
    return COMMENT.sub(b"", text) if b"#" in text else text


def _even_rows(body: bytes, separator: str, width: int) -> list[Cells] | None:
    with suppress(ValueError):
        return _table(body, separator, width).columns
    return None


def _table(
    text: bytes, separator: str, width: int, numeric: Collection[int] = (), mark: str = "."
) -> Any:
    """Arrow is quick with text, but takes only rows of one length."""
    if separator == " " or b' "' in text[: 1 << 16]:
        raise ValueError("Arrow does not skip spaces.")
    types = {str(i): pa.float64() if i in numeric else pa.string() for i in range(width)}
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(
            column_names=list(types), use_threads=not numeric, block_size=2 * _PIECE
        ),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True, decimal_point=mark
        ),
    )


def _any_rows(body: bytes, separator: str, width: int, skipped: int) -> list[Cells]:
    source = io.BytesIO(body.replace(b"\0", b"?"))  # A NUL would cut its cell short.
    try:
        frame = _frame(source, separator, width, [""], "string[pyarrow]")
    except ValueError as error:
        cause = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + skipped), str(error))
        raise DataError(f"The rows do not form a table: {cause.split(': ')[-1].strip()}.") from None
    return [_cells(frame[index]) for index in range(width)]


def _frame(
    source: Any,
    separator: str,
    width: int,
    absent: list[str],
    types: object,
    skipped: int = 0,
    mark: str = ".",
) -> Any:
    return pd.read_csv(
        source,
        sep=r"\s+" if separator == " " else separator,
        names=range(width),
        dtype=types,
        skiprows=skipped,
        decimal=mark,
        na_values=absent,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        compression=None,
        **_EXACT,
    )


def _cells(series: Any, numeric: bool = False, *, nulls: bool = False) -> Cells:
    """A column that pandas found to hold several numbers stays numeric; the rest is text."""
    if numeric or (series.dtype.kind == "f" and series.count() > 1):
        return pa.chunked_array([pa.array(series.to_numpy(), from_pandas=nulls)])
    cells = pa.chunked_array(pa.array(series))
    return cells if cells.type == pa.large_string() else cells.cast(pa.string())
