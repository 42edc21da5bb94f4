"""The columns of a file of any format. Libraries do the parsing, and nothing is unpickled."""

import io
import re
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from priorid.data.reading import variables
from priorid.data.reading.cells import SAMPLE, Cells
from priorid.data.reading.columns import SAMPLE_TIME, Column, Columns, folded, require_width
from priorid.data.reading.layout import Layout
from priorid.data.reading.options import Options
from priorid.data.reading.text import HEAD_BYTES, read_long_text, read_text
from priorid.data.reading.units import heading_unit
from priorid.errors import DataError

_MAX_INFLATION = 200
_SIGNATURES = {b"\x89HDF": "HDF5", b"TDSm": "TDMS", b"MDF     ": "MDF", b"UnFinMF ": "MDF"}
_EXTRAS = {"TDMS": "nptdms", "MDF": "asammdf"}


def read_columns(path: Path, options: Options) -> Columns:
    """Read ``path`` as what its first bytes say it is, whatever it is called."""
    long = path.stat().st_size > 2 * HEAD_BYTES  # A pipe has no size, and can be read only once.
    with path.open("rb") as file:
        raw = file.read(HEAD_BYTES if long else -1)

    def whole() -> bytes:
        return path.read_bytes() if long else raw

    if raw.startswith((b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):  # gzip, xz, Zstandard
        raise DataError("This file is compressed. Unpack it first.")
    zipped = raw.startswith(b"PK\3\4")
    if raw.startswith(b"\x93NUMPY") or (zipped and b".npy" in raw[:300]):
        name, reader = "NumPy", lambda: _numpy(whole())
    elif zipped or raw.startswith(b"\xd0\xcf\x11\xe0"):
        name, reader = "spreadsheet", lambda: _spreadsheet(whole(), options)
    elif raw.startswith(b"PAR1") and b"\0" in raw:
        name, reader = "Parquet", lambda: _parquet(whole())
    elif known := [name for start, name in _SIGNATURES.items() if raw.startswith(start)]:
        name, reader = known[0], lambda: _in_own_process(known[0], path)
    elif (raw.startswith(b"MATLAB") or path.suffix.lower() == ".mat") and b"\0" in raw[:128]:
        name, reader = "MAT", lambda: _in_own_process("MAT", path)
    else:
        quick = read_long_text(path, raw, options) if long else None
        return quick or read_text(whole(), options)
    try:
        with warnings.catch_warnings(action="ignore"):
            if zipped:
                _require_readable(whole())
            columns = reader()
    except (DataError, KeyboardInterrupt, ImportError):
        raise
    except BaseException as error:  # Damaged bytes raise anything, down to a panic in Rust.
        raise DataError(f"This is not a readable {name} file: {error}") from error
    return replace(columns, facts={"Format": name, **columns.facts})


def require_modest(archive: zipfile.ZipFile, packed: int) -> None:
    """Refuse an archive of ``packed`` bytes whose content would fill the memory or the disk."""
    size = sum(member.file_size for member in archive.infolist())
    if size > _MAX_INFLATION * packed + 10**8:
        raise DataError(f"This file of {packed:,} bytes unpacks to {size:,}, which no log does.")


def _require_readable(raw: bytes) -> None:
    """Refuse an archive whose content would fill the memory, before a library tries."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        require_modest(archive, len(raw))
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]*\.xml", name):
                # A sheet is read as a full rectangle, however few of its cells are filled.
                sheet = archive.read(name)
                filled = re.findall(rb'<(?:\w+:)?c [^>]*?r="([A-Z]+)(\d+)"[^>/]*>', sheet)
                last = max((int(letters, 36), letters) for letters, _ in filled or [(b"A", b"")])[1]
                rows = max((int(row) for _, row in filled), default=0)
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(last)))
                if rows * columns > 20 * len(filled) + 10**7:
                    raise DataError(
                        f"A sheet with {len(filled):,} cells reaches to {last.decode()}{rows}. "
                        "Delete the stray cells outside the table."
                    )


def _spreadsheet(raw: bytes, options: Options) -> Columns:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    names, sheet = book.sheet_names, options.sheet
    if sheet is not None:
        near = [name for name in names if folded(name) == folded(str(sheet))]
        numbered = [name for n, name in enumerate(names, 1) if str(n) == str(sheet)]
        if not (chosen := [sheet] if sheet in names else near or numbered):
            raise DataError(f"There is no sheet {sheet!r}. The sheets are: {names}.")
        names = chosen[:1]
    tables = {}
    for name in names:
        values = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        top = [[_text(value) for value in row] for row in values[:SAMPLE]]
        if layout := Layout.of(top, options.markers):
            tables[name] = layout, values
    if not tables:
        raise DataError(f"There are no rows of numbers in the sheets {names}.")

    name = max(tables, key=lambda name: tables[name][0].count)
    layout, values = tables.pop(name)
    body = [
        pa.chunked_array([[_text(value) or None for value in column]], pa.string())
        for column in zip_longest(*values[layout.start :], fillvalue="")
    ]
    columns = layout.columns(body, layout.rows[: layout.start], {"Sheet": name})
    if tables:
        columns.notes.append(
            f"Read sheet {name!r} and not {list(tables)}. Choose with sheet= (--sheet)."
        )
    # A duration is in seconds, whatever its heading says.
    timed = {n for n, v in enumerate(values[layout.typical], 1) if isinstance(v, timedelta)}
    return replace(
        columns, all=[replace(c, unit="s") if c.number in timed else c for c in columns.all]
    )


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _parquet(raw: bytes) -> Columns:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(pa.BufferReader(raw)).read()
    table.validate(full=True)
    names = (re.sub(r"^__index_level_\d+__$", "", name) for name in table.column_names)  # pandas
    plain = (
        c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table.columns
    )
    named = enumerate(zip(names, plain, strict=True), 1)
    return Columns([Column(n, name, c, heading_unit(name)) for n, (name, c) in named if len(c)], {})


def _numpy(raw: bytes) -> Columns:
    stored = np.load(io.BytesIO(raw), allow_pickle=False)
    return _variables(variables.walk(stored))


def _in_own_process(name: str, path: Path) -> Columns:
    if name in _EXTRAS and not find_spec(_EXTRAS[name]):
        raise DataError(f'{name} files need an extra. Run: pip install "priorid[instruments]"')
    command = [sys.executable, "-P", "-W", "ignore", variables.__file__, name, str(path)]
    patience = 60 + path.stat().st_size / 1e6  # Seconds; a damaged file can loop for ever.
    run = subprocess.run(command, capture_output=True, timeout=patience, check=False)
    if run.returncode:
        cause = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(cause or "it is damaged.")
    return _variables(variables.unpacked(run.stdout))


def _variables(found: Iterable[variables.Variable]) -> Columns:
    """Each vector is a column, and a matrix ``u`` gives ``u1``, ``u2``, ... along its long side."""
    columns: list[Column] = []
    stated_dt = {}
    for name, array, time, time_unit, unit, aliases, in_table in found:
        short = name.rpartition(".")[2]
        struct = name.removesuffix(short)
        if array.size == 1 and time is None:
            if array.dtype.kind in "iuf" and 0 < array.item() < np.inf:
                if SAMPLE_TIME.fullmatch(folded(short)):
                    stated_dt[struct] = float(array.item())
                elif folded(short) == "fs":
                    stated_dt[struct] = 1 / float(array.item())
        elif array.size and array.ndim <= 2:
            is_upright = time is not None or len(array) >= array.shape[-1]
            signals = np.atleast_2d(array.T if is_upright else array)
            require_width(len(columns) + len(signals))
            own = () if time is None else (Column(0, "time", _cells(time), time_unit),)
            # An element of an array of structs or cells also answers to the name of the array.
            arrays = [re.sub(r"\(\d+\)(?=\.)|{\d+}", "", each) for each in (name, short)]
            unit = unit or heading_unit(name)
            for index, signal in enumerate(signals, 1):
                suffix = str(index) if name and len(signals) > 1 else ""
                named = tuple(other + suffix for other in (short, *aliases, *arrays) if other)
                place = len(columns) + 1, name + suffix
                columns.append(Column(*place, _cells(signal), unit, named, struct, in_table, own))
    return Columns(columns, {}, stated_dt=stated_dt)


def _cells(vector: NDArray[Any]) -> Cells:
    dtype = "timedelta64[ns]" if vector.dtype.kind == "m" else vector.dtype.newbyteorder("=")
    return pa.chunked_array([vector.astype(dtype)])
