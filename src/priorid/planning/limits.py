"""The limits of a test, from the user's arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Mask, Vector
from priorid.errors import SettingError
from priorid.model.levels import Levels, by_name


class Limits(NamedTuple):
    """One value for each input or output. A limit that was not given is infinite."""

    u_min: Vector
    u_max: Vector
    du_max: Vector
    y_min: Vector
    y_max: Vector

    @classmethod
    def of(cls, inputs: tuple[str, ...], outputs: tuple[str, ...], **given: Any) -> "Limits":
        """Refuses limits that leave no room for a test."""
        limits = cls(
            *(
                _each(field, given[field], outputs if field[0] == "y" else inputs)
                for field in cls._fields
            )
        )
        for name, low, high, rate in zip(inputs, *limits[:3], strict=True):
            if not -np.inf < low <= high < np.inf:
                raise SettingError(
                    f"Input {name!r} has u_min = {low:g} and u_max = {high:g}; expected finite "
                    "limits with u_min < u_max. Equal ones hold it still."
                )
            if rate <= 0 and low < high:
                raise SettingError(f"du_max of {name!r} is {rate:g}; expected more than 0.")
        if not limits.moving.any():
            raise SettingError("u_min equals u_max for every input, so a test cannot move any.")
        for name, low, high in zip(outputs, limits.y_min, limits.y_max, strict=True):
            if not low < high:
                raise SettingError(
                    f"Output {name!r} has y_min = {low:g} and y_max = {high:g}; expected "
                    "y_min < y_max."
                )
        return limits._replace(du_max=np.where(limits.moving, limits.du_max, np.inf))

    @property
    def moving(self) -> Mask:
        """The inputs that the test may move."""
        return self.u_min < self.u_max

    @property
    def limited(self) -> Mask:
        """The outputs that have a limit."""
        return np.isfinite(self.y_min) | np.isfinite(self.y_max)

    def level(self, start: Levels | None, inputs: tuple[str, ...], default: Vector) -> Vector:
        """The user's ``start``, which must be within the limits."""
        level = _each("start", start, inputs, default)
        for name, value, low, high in zip(inputs, level, self.u_min, self.u_max, strict=True):
            if not low <= value <= high:
                raise SettingError(
                    f"start of {name!r} is {value:g}; expected it within the limits {low:g} to "
                    f"{high:g}."
                )
        return level


def _each(
    keyword: str, given: Any, names: tuple[str, ...], defaults: Vector | None = None
) -> Vector:
    """From one number for all channels, one for each, or some by name. None is no limit."""
    if defaults is None:
        defaults = np.full(len(names), -np.inf if keyword.endswith("min") else np.inf)
    named: Mapping[str, Any] | None = by_name(given, names, "channel")
    entries = given if named is None else [named.get(name) for name in names]
    try:
        cells = np.broadcast_to(np.array(entries, dtype=object), len(names))
        values = np.array([d if c is None else c for c, d in zip(cells, defaults, strict=True)])
        if not np.isnan(values := values.astype(float)).any():
            return values
    except (TypeError, ValueError):
        pass
    raise SettingError(
        f"{keyword} is {given!r}; expected a number, or one for each of {list(names)}."
    )
