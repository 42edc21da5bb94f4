"""The arrays in MAT, HDF5, TDMS and MDF files, with their units and times.

Run as a script, it writes those of a file to standard output as an npz archive. The libraries'
parsers can crash on a damaged file, so they get a process of their own.
"""

import io
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_DEEPEST = 12  # MATLAB's objects may refer to each other.


class Variable(NamedTuple):
    """An array. If it has a ``time`` of its own, that runs along its first axis."""

    name: str
    values: Any
    time: Any = None
    time_unit: str = "s"
    unit: str = ""
    aliases: tuple[str, ...] = ()
    in_table: bool = False


def walk(value: Any, name: str = "", depth: int = 0) -> Iterator[Variable]:
    """The arrays in ``value``, named as in MATLAB: ``run.u``, ``runs(2).u`` and ``u{2}``."""
    fields = getattr(getattr(value, "dtype", None), "names", None) or ()
    inner: Mapping[str, Any] = {}
    if getattr(value, "classname", "") == "timeseries" and hasattr(value, "properties"):
        yield from _timeseries(value.properties, name)
    elif hasattr(value, "columns"):
        yield from _table(value, name)
    elif {"time", "signals"} <= set(fields) and value.size == 1:
        yield from _simulink({field: np.ravel(value)[0][field] for field in fields}, name)
    elif fields and value.size > 1 and any(np.size(v) > 1 for v in value.flat[0].item()):
        inner = {f"({number})": each for number, each in enumerate(value.ravel("F"), 1)}
    elif fields:
        inner = {f".{field}": value[field] for field in fields}
    elif isinstance(members := getattr(value, "properties", value), Mapping):
        inner = {f".{key}": item for key, item in members.items() if str(key)[:2] != "__"}
    elif isinstance(value, np.ndarray) and value.dtype == object:
        items = list(value.ravel("F"))
        if len(items) > 1 and all(map(_is_scalar, items)):
            inner = {"": np.reshape([item.item() for item in items], value.shape, "F")}
        else:
            inner = {f"{{{n}}}" if len(items) > 1 else "": item for n, item in enumerate(items, 1)}
    elif isinstance(value, np.ndarray | np.generic | float | int):
        array = np.squeeze(value)
        if array.dtype.kind == "S":
            array = np.char.decode(array, errors="replace")
        elif array.dtype.kind == "T":  # Strings of any length, which npz cannot hold.
            array = np.array(array.tolist(), str)
        if array.dtype.kind in "biufmMU":
            yield Variable(name, array)
    for suffix, item in inner.items() if depth < _DEEPEST else ():
        yield from walk(item, (name + suffix).removeprefix(".").removesuffix("."), depth + 1)


def _text(array: Any) -> str:
    """A MATLAB char array."""
    return "".join(part for part in np.ravel(array) if isinstance(part, str))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biufU"


def _table(frame: Any, name: str) -> Iterator[Variable]:
    """A ``table``, or a ``timetable``, whose times are the index."""
    time = frame.index.to_numpy() if frame.index.dtype.kind in "mM" else None
    units = frame.attrs.get("VariableUnits") or frame.attrs.get("varUnits") or ()
    # A variable with several columns has one unit, which would shift those after it.
    unit_of = dict(zip(frame, units, strict=True)) if len(units) == frame.shape[1] else {}
    for label, series in frame.items():
        is_text = series.dtype.kind == "O" and series.dtype != object
        values = series.astype(object).fillna("").to_numpy(str) if is_text else series.to_numpy()
        for found in walk(values, f"{name}.{label}"):
            if found.values.shape == (len(frame),):
                yield found._replace(time=time, unit=unit_of.get(label, ""), in_table=True)


def _timeseries(series: Mapping[str, Any], name: str) -> Iterator[Variable]:
    values, time_is_first = series["Data_"], series["IsTimeFirst_"]
    if storage := getattr(series.get("Storage_"), "properties", None):  # As Simulink logs.
        values, time_is_first = storage["Data"], storage["IsTimeStorageFirst"]
    if not values.size or values.dtype.kind not in "biuf":
        return
    values = values if np.all(time_is_first) else np.moveaxis(values, -1, 0)
    timing = series["TimeInfo"].properties
    time = next((t.ravel() for t in (timing["Time_"], series["Time_"]) if t.size), None)
    if time is None:
        time = timing["Start_"].item() + timing["Increment_"].item() * np.arange(len(values))
    time_unit = _text(timing["Units"])
    if start := _text(timing["StartDate"]):
        import pandas as pd

        time = (pd.Timestamp(start) + pd.to_timedelta(time, time_unit)).to_numpy()
    unit = _text(series["DataInfo"].properties["Units"])
    values = values.reshape(len(time), -1, order="F")
    yield Variable(name, values, time, time_unit, unit, (_text(series["Name"]),))


def _simulink(struct: Mapping[str, Any], name: str) -> Iterator[Variable]:
    """A structure with time: each of its signals is named by its label, or else by its number."""
    time, signals = np.ravel(struct["time"]), np.ravel(struct["signals"])
    if "values" not in (signals.dtype.names or ()):
        yield from walk(struct, name)
        return
    yield from walk(time, f"{name}.time")
    for number, signal in enumerate(signals, 1):
        values = signal["values"]
        values = np.moveaxis(values, -1, 0) if values.ndim > 2 else values
        label = _text(signal["label"]) if "label" in signals.dtype.names else ""
        path = f"{name}.signals" + (f"({number})" if len(signals) > 1 else "") + ".values"
        aliases = (path, "values", name, name.rpartition(".")[2]) if len(signals) == 1 else (path,)
        own = time if len(time) == len(values) else None
        if values.size and values.dtype.kind in "biuf":
            values = values.reshape(len(values), -1, order="F")
            yield Variable(f"{name}.{label or f'signal{number}'}", values, own, aliases=aliases)


def _matlab(path: str) -> Iterator[Variable]:
    from matio import load_from_mat

    yield from sorted(walk(load_from_mat(path, add_table_attrs=True)), key=lambda v: v.name)


def _hdf5(path: str) -> Iterator[Variable]:
    import h5py

    with h5py.File(path, "r") as file:
        nodes = {"": file}
        file.visititems(nodes.__setitem__)  # It follows no links to other files.
        for name, node in nodes.items():
            name = name.replace("/", ".")
            attributes = dict(_attributes(node))
            if attributes.get("pandas_type") == "frame":
                yield from _pandas_frame(node, name)
            elif node.parent.attrs.get("pandas_type") == b"frame":
                continue
            elif isinstance(node, h5py.Dataset):
                is_text = h5py.check_string_dtype(node.dtype)
                unit = str(attributes.get("units", attributes.get("unit", "")))
                values = np.array(node.asstr(errors="replace")[()], str) if is_text else node[()]
                yield from (found._replace(unit=unit) for found in walk(values, name))
            numbers = {key: v for key, v in attributes.items() if isinstance(v, np.number)}
            group = name if isinstance(node, h5py.Group) else name.rpartition(".")[0]
            yield from walk(numbers, group)  # Such as the sample time.


def _attributes(node: Any) -> Iterator[tuple[str, Any]]:
    for key in node.attrs:
        with suppress(OSError):  # h5py cannot convert every type, such as PyTables' flags.
            value = node.attrs[key]
            yield key, value.decode(errors="replace") if isinstance(value, bytes) else value


def _pandas_frame(group: Any, name: str) -> Iterator[Variable]:
    """The fixed format of ``to_hdf``. pandas itself would unpickle its attributes."""

    def values(node: Any, kind: str) -> Any:
        dtype = dict(_attributes(node)).get(kind, "")
        is_time = dtype.startswith(("datetime64", "timedelta64"))
        return node[()].view(dtype if "[" in dtype else f"{dtype}[ns]") if is_time else node[()]

    index = values(group["axis1"], "kind")
    columns = {} if index.dtype.kind in "mM" else {group["axis1"].attrs["name"].decode(): index}
    for block in range(group.attrs["nblocks"]):
        if (table := values(group[f"block{block}_values"], "value_type")).ndim == 2:
            names = np.char.decode(group[f"block{block}_items"][()].astype("S"))
            columns |= zip(names, table.T, strict=True)
    columns.pop("N.", None)  # An index without a name.
    for found in walk(columns, name):
        yield found._replace(time=index if index.dtype.kind in "mM" else None, in_table=True)


def _tdms(path: str) -> Iterator[Variable]:
    from nptdms import TdmsFile

    channels = [channel for group in TdmsFile.read(path).groups() for channel in group.channels()]
    starts = [channel.properties.get("wf_start_time") for channel in channels]
    first = min((start for start in starts if start is not None), default=None)
    for channel, start in zip(channels, starts, strict=True):
        values, settings, time = channel[:], channel.properties, None
        if step := settings.get("wf_increment"):
            delay = 0 if start is None else (start - first) / np.timedelta64(1, "s")
            time = delay + settings.get("wf_start_offset", 0) + step * np.arange(len(values))
        values = values.astype(str) if values.dtype == object else values
        for found in walk(values, f"{channel.group_name}.{channel.name}"):
            unit = settings.get("unit_string", "")
            yield found._replace(time=time, unit=unit, aliases=(channel.name,), in_table=True)


def _mdf(path: str) -> Iterator[Variable]:
    from asammdf import MDF

    with Path(path).open("rb") as file, MDF(file) as log:
        for signal in log.iter_channels(skip_master=True):
            values = signal.samples
            if values.dtype.kind in "biuf" and values.ndim == 1:
                if signal.invalidation_bits is not None:
                    values = np.where(signal.invalidation_bits, np.nan, values)
                yield Variable(signal.name, values, signal.timestamps, unit=signal.unit)


def unpacked(archive: bytes) -> list[Variable]:
    """What the script wrote."""
    stored = dict(np.load(io.BytesIO(archive), allow_pickle=False))
    return [
        Variable(name, stored[values], stored.get(time), *rest)
        for name, values, time, *rest in json.loads(stored["index"].item())
    ]


def _packed(variables: list[Variable]) -> memoryview:
    arrays = {f"a{id(a)}": a for each in variables for a in each[1:3] if a is not None}
    index = [
        (name, f"a{id(values)}", f"a{id(time)}", *rest) for name, values, time, *rest in variables
    ]
    np.savez(archive := io.BytesIO(), index=json.dumps(index), **arrays)
    return archive.getbuffer()


if __name__ == "__main__":
    reader = {"MAT": _matlab, "HDF5": _hdf5, "TDMS": _tdms, "MDF": _mdf}[sys.argv[1]]
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # A library may print.
    output.write(_packed(list(reader(sys.argv[2]))))
