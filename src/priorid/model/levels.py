"""Values that a user gives for channels, by position or by name, and for a state."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, Vector
from priorid.data.signals import positions
from priorid.errors import SettingError

Levels: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
"""Values of channels at one or more points: an array, or an entry for each channel by name."""


def channel(name: str | None, names: tuple[str, ...], noun: str, asker: object) -> int:
    """Where the named channel stands. The only one need not be named."""
    if name is not None:
        return positions([name], names, noun)[0]
    if not names:
        raise SettingError(f"{asker} needs a model with an {noun}, and this one has none.")
    if len(names) != 1:
        raise SettingError(f"{asker} needs {noun}=, one of the model's {noun}s: {list(names)}.")
    return 0


def by_name(values: Any, names: tuple[str, ...], noun: str) -> dict[str, Any] | None:
    """The entries of a dict, or of a Series or DataFrame with labels. None for a plain array."""
    keys: list[Any] = list(values.keys()) if hasattr(values, "keys") else [None]
    if not (isinstance(values, Mapping) or all(isinstance(key, str) for key in keys)):
        return None
    positions(keys, names, noun)
    return {key: values[key] for key in keys}


def as_levels(
    keyword: str, levels: Levels, names: tuple[str, ...], defaults: Vector | None = None
) -> Matrix:
    """``levels`` as (points, channels). ``defaults`` stand in for what a mapping leaves out."""
    named = by_name(levels, names, "channel")
    if not names:
        return np.empty((1, 0))
    try:
        if named is not None:
            others = np.full(len(names), np.nan) if defaults is None else defaults
            columns = [named.get(name, other) for name, other in zip(names, others, strict=True)]
            table = np.column_stack(np.broadcast_arrays(*columns)).astype(float)
        else:
            table = np.asarray(levels, dtype=float)
            table = (
                table.reshape(-1, 1) if len(names) == 1 and table.ndim < 2 else np.atleast_2d(table)
            )
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.shape[1:] != (len(names),) or not len(table) or not np.isfinite(table).all():
        raise SettingError(
            f"{keyword} is {levels!r}; expected a finite value for each of {list(names)}, at one "
            "point or several."
        )
    return table


def as_level(
    keyword: str, level: Levels, names: tuple[str, ...], defaults: Vector | None = None
) -> Vector:
    """``level`` as one point, (channels,)."""
    table = as_levels(keyword, level, names, defaults)
    if len(table) > 1:
        raise SettingError(f"{keyword} is {level!r}; expected one value for each of {list(names)}.")
    return table[0]


def as_state(state: ArrayLike, size: int) -> Vector:
    """``state`` as a vector of this ``size``. That of an average is NaN where a member failed."""
    with suppress(TypeError, ValueError):
        if (vector := np.array(state, dtype=float)).shape == (size,):
            return vector
    raise SettingError(
        f"state is {state!r}; expected {size} numbers, as model.initial_state(history) gives."
    )


def as_frequencies(frequencies: ArrayLike) -> Vector:
    """One or more angular frequencies as a vector."""
    with suppress(ValueError):
        if (values := np.ravel(frequencies)).dtype.kind in "fiu" and np.isfinite(values).all():
            return values.astype(float)
    raise SettingError(f"frequencies is {frequencies!r}; expected finite real numbers.")
