"""Arrays, Series and DataFrames, as the matrices and channel names of a data set."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from priorid.arrays import Matrix, frozen
from priorid.errors import DataError

Names = str | Sequence[str] | None

_AMBIGUOUS_LENGTH = 12  # Shorter arrays are as likely samples as experiments.


def default_names(letter: str, count: int) -> tuple[str, ...]:
    """``u`` for one channel, and ``u1``, ``u2``, ... for several."""
    return (letter,) if count == 1 else tuple(f"{letter}{n + 1}" for n in range(count))


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names)) if several else (str(names),)


def as_units(units: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """The units that are not empty. Each must be that of one of ``names``."""
    if not isinstance(units, Mapping):
        raise DataError(f"units is {units!r}; expected a dict from channel names to units.")
    positions(list(units), names, "channel")
    return {name: str(unit) for name, unit in units.items() if unit}


def with_units(names: Iterable[str], units: Mapping[str, str]) -> tuple[str, ...]:
    """Labels such as ``level [m]``. A name that holds its unit already stays as it is."""
    return tuple(
        f"{name} [{unit}]" if unit and f"[{unit}]" not in name and f"({unit})" not in name else name
        for name in names
        for unit in [units.get(name)]
    )


def positions(wanted: Sequence[str], present: Sequence[str], noun: str) -> list[int]:
    """Where each wanted name stands among those present."""
    for name in wanted:
        if name not in present:
            listing = ", ".join(map(repr, present)) or "none"
            raise DataError(f"There is no {noun} {name!r}. The {noun}s are: {listing}.")
    return [present.index(name) for name in wanted]


def channel_order(
    wanted: Sequence[str], present: tuple[str, ...], letter: str, noun: str
) -> list[int]:
    """Where each wanted channel stands: by name, or in turn if one side has the default names."""
    unnamed = default_names(letter, len(present)) in (tuple(wanted), present)
    if unnamed and len(wanted) == len(present) and not set(wanted) & set(present):
        return list(range(len(wanted)))
    return positions(wanted, present, noun)


def picked(table: Any, names: Sequence[str]) -> dict[str, Any]:
    """The named columns of a DataFrame or a dict."""
    if not hasattr(table, "keys"):
        raise DataError(f"Expected a DataFrame or a dict of columns, not a {type(table).__name__}.")
    keys = list(table.keys())
    places = positions(names, as_names(keys), "column")
    return {name: table[keys[place]] for name, place in zip(names, places, strict=True)}


def in_order(values: Any, names: Sequence[str], letter: str, noun: str) -> Any:
    """The entries for ``names`` of a dict, Series or DataFrame with labels; else ``values``."""
    keys = tuple(values.keys()) if hasattr(values, "keys") else ()
    if not keys or not all(isinstance(key, str) for key in keys):
        return values
    entries = [values[keys[place]] for place in channel_order(names, keys, letter, noun)]
    return np.transpose(entries)


def as_experiments(signal: Any, letter: str, names: Names) -> tuple[list[Matrix], tuple[str, ...]]:
    """One (N, channels) matrix for each experiment in ``signal``, and the channels' names."""
    parts = list(signal) if _holds_experiments(signal, letter) else [signal]
    matrices = [as_matrix(part, letter) for part in parts]
    widths = [matrix.shape[1] for matrix in matrices]
    if len(set(widths)) > 1:
        raise DataError(f"The experiments of {letter} have {widths} channels; they must agree.")

    labels = _labels(parts[0])
    if names is not None and sorted(as_names(names)) == sorted(labels):
        labels = as_names(names)  # These are its own names, so they pick and do not rename.
    for number, part in enumerate(parts):
        if labels and (own := _labels(part)) and own != labels:
            if not set(labels) <= set(own):
                raise DataError(
                    f"A list in {letter} holds experiments, and these have different channels: "
                    f"{list(labels)} and {list(own)}. Put several channels in one table."
                )
            matrices[number] = frozen(matrices[number][:, positions(labels, own, "column")])
    chosen = (labels or default_names(letter, widths[0])) if names is None else as_names(names)
    if len(chosen) != widths[0]:
        raise DataError(f"{letter} has {widths[0]} channels but {len(chosen)} names: {chosen}.")
    return matrices, chosen


def as_matrix(signal: Any, letter: str) -> Matrix:
    """A read-only (N, channels) copy of one experiment's signal. NaN marks a missing value."""
    if isinstance(signal, Mapping) and signal:
        columns = [as_matrix(column, f"{letter}[{name!r}]") for name, column in signal.items()]
        if (shapes := {column.shape for column in columns}) != {(len(columns[0]), 1)}:
            raise DataError(
                f"The entries of {letter} have the shapes {sorted(shapes)}; expected single "
                "columns of one length."
            )
        return frozen(np.hstack(columns))
    try:
        kinds = [dtype.kind for dtype in np.atleast_1d(getattr(signal, "dtypes", []))]
        if {np.asarray(signal).dtype.kind, *kinds} & set("cmM"):
            raise TypeError("it holds complex numbers or dates")
        if hasattr(signal, "to_numpy") and hasattr(signal, "isna"):
            signal = signal.to_numpy(dtype=float, na_value=np.nan)
        matrix = frozen(np.ma.filled(np.ma.asarray(signal, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise DataError(f"{letter} is not an array of real numbers: {error}.") from error
    if matrix.ndim not in (1, 2):
        raise DataError(
            f"{letter} has shape {matrix.shape}; expected (N,) or (N, channels), or a list of "
            "such arrays for several experiments."
        )
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if (infinite := np.isinf(matrix)).any():
        row = infinite.any(axis=1).argmax()
        raise DataError(f"{letter} is infinite in row {row}. Mark a missing value with NaN.")
    return matrix


def _holds_experiments(signal: Any, letter: str) -> bool:
    """A list of arrays is several experiments. Nested lists of one length are rows."""
    if not isinstance(signal, list | tuple) or not signal:
        return False
    if all(isinstance(part, list | tuple) for part in signal):
        return len({len(part) for part in signal}) > 1
    if all(isinstance(part, Mapping) for part in signal):
        return all(np.ndim(entry) > 0 for entry in signal[0].values())
    shapes, shape = {np.shape(part) for part in signal}, np.shape(signal[0])
    if shapes == {(1,)}:
        return False
    if len(shapes) == 1 and len(shape) == 1 and shape[0] < min(len(signal), _AMBIGUOUS_LENGTH):
        raise DataError(
            f"{letter} is a list of {len(signal):,} arrays of {shape[0]} values. If each is a "
            f"sample, pass np.array({letter}). If each is an experiment, give it the shape "
            f"({shape[0]}, 1)."
        )
    return () not in shapes


def _labels(signal: Any) -> tuple[str, ...]:
    """The column names of a DataFrame or dict, or the name of a Series, where they are text."""
    own = getattr(signal, "columns", [getattr(signal, "name", None)])
    labels = list(signal if isinstance(signal, Mapping) else own)
    return tuple(labels) if all(isinstance(label, str) for label in labels) else ()
