"""What a step is told: from the user's values to the controller's arrays."""

import math
from collections.abc import Mapping
from itertools import compress
from numbers import Real

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.control.limits import Limits, padded
from priorid.control.observer import IMPLAUSIBLE
from priorid.control.solver import Controller
from priorid.data import Channels
from priorid.data.signals import positions
from priorid.errors import DataError
from priorid.model.levels import Levels, by_name
from priorid.model.stepper import fill_sample


class Signals:
    """Checks what a step is given, and writes it to where the kernels read it."""

    def __init__(
        self,
        channels: Channels,
        inputs: tuple[str, ...],
        disturbances: tuple[str, ...],
        controller: Controller,
    ) -> None:
        self._outputs, self._inputs, self._disturbances = channels.outputs, inputs, disturbances
        self._u_mean = channels.u.mean[controller.future.manipulated]
        self._columns = np.array(positions(disturbances, channels.inputs, "input"), dtype=int)
        self._future, self._measured = controller.future, controller.observer.measured
        self._settings, self._horizon = controller.settings, len(controller.future.setpoints)
        # An output with no weight needs no set point.
        self._defaults = np.where(controller.settings.error_weights > 0, np.nan, channels.y.mean)

    def restart(self, inputs: Vector) -> None:
        """Take the disturbances among all the ``inputs`` as those of the sample before."""
        self.last_disturbance = inputs[self._columns]

    def write(
        self, y: Levels, setpoint: Levels | None, disturbance: Levels | None
    ) -> tuple[str, ...]:
        """Returns the names of the disturbances whose present value is missing."""
        fill_sample(self._measured, "y", y, self._outputs)
        wanted = self._future.setpoints
        if isinstance(setpoint, float | int) and wanted.shape[1] == 1 and math.isfinite(setpoint):
            wanted.fill(setpoint)  # The usual case, at a fraction of the cost.
        else:
            rows = self.setpoints(setpoint, len(wanted))
            wanted[: len(rows)], wanted[len(rows) :] = rows, rows[-1]
        if disturbance is None and not self._disturbances:
            return ()
        return self._write_disturbances(self.disturbances(disturbance))

    def readings(self, applied: Levels | None) -> tuple[Vector | None, tuple[str, ...]]:
        """The ``applied`` inputs, and the names of those that were given and cannot be used.

        These are NaN, and so are those that a dict leaves out.
        """
        if applied is None:
            return None, ()
        u, given = np.empty(len(self._inputs)), by_name(applied, self._inputs, "applied input")
        values = applied if given is None else dict.fromkeys(self._inputs, np.nan) | given
        fill_sample(u, "applied", values, self._inputs)
        distance = np.minimum(np.abs(u - self._u_mean), np.abs(u - self._future.previous))
        u[~(distance < IMPLAUSIBLE * self._future.u_std)] = np.nan
        unusable = compress(self._inputs, np.isnan(u))
        return u, tuple(name for name in unusable if given is None or name in given)

    def setpoints(self, setpoint: Levels | None, most: int | None = None) -> Matrix:
        """``setpoint`` as (rows, outputs), with at ``most`` this many rows."""
        given = self._defaults[None] if setpoint is None else setpoint
        rows = _as_trajectory("setpoint", given, self._outputs, self._defaults)[:most]
        if not np.isfinite(rows).all():
            raise DataError(
                f"setpoint is {setpoint!r}; expected finite numbers. Only an output with "
                "output_weight=0 can do without."
            )
        return rows

    def disturbances(self, disturbance: Levels | None) -> Matrix:
        """``disturbance`` as (rows, disturbances)."""
        if (disturbance is None) == bool(self._disturbances):
            raise DataError(
                f"disturbance is {disturbance!r}; expected values for the controller's measured "
                f"disturbances, which are {list(self._disturbances)}."
            )
        if disturbance is None:
            return np.empty((1, 0))
        return _as_trajectory("disturbance", disturbance, self._disturbances)

    def bound_rows(self, given: Mapping[str, Levels | None]) -> dict[str, Matrix]:
        """``u_min``, ``u_max``, ``y_min`` and ``y_max`` as rows. What is left out stays as set."""
        rows = {}
        for letter, names in ("u", self._inputs), ("y", self._outputs):
            keywords = f"{letter}_min", f"{letter}_max"
            for keyword, usual in zip(keywords, getattr(self._settings, letter), strict=True):
                value = usual[None] if given[keyword] is None else given[keyword]
                if isinstance(value, Real):
                    value = np.full((1, len(names)), value)
                rows[keyword] = _as_trajectory(keyword, value, names, usual)  # type: ignore[arg-type]
            count = max(len(rows[keyword]) for keyword in keywords)
            low, high = (padded(rows[keyword], count) for keyword in keywords)
            for row, k in np.argwhere(~((low <= high) & (low < np.inf) & (high > -np.inf))):
                raise DataError(
                    f"{keywords[0]} is {low[row, k]:g} and {keywords[1]} is {high[row, k]:g} for "
                    f"{names[k]!r} in row {row}; no value lies between them."
                )
        return rows

    def limits(self, given: Mapping[str, Levels | None]) -> tuple[Limits, Limits]:
        """The bounds of the inputs and of the outputs over the horizon."""
        rows = [padded(each, self._horizon) for each in self.bound_rows(given).values()]
        return Limits(*rows[:2]), Limits(*rows[2:])

    def _write_disturbances(self, rows: Matrix) -> tuple[str, ...]:
        """A value that is missing is taken to be the one before."""
        stages, first_move = len(self._future.u), self._future.first_move
        rows = np.vstack([self.last_disturbance, rows[:stages]])
        usable = np.isfinite(rows)
        if not usable.all():
            sources = np.maximum.accumulate(usable * np.arange(len(rows))[:, None])
            rows = np.take_along_axis(rows, sources, axis=0)
        self.last_disturbance = rows[1]
        own = np.minimum(np.arange(stages) + 1 - first_move, len(rows) - 1)
        self._future.u[:, self._columns] = rows[own]
        return tuple(compress(self._disturbances, ~usable[1]))


def _as_trajectory(
    keyword: str, values: Levels, names: tuple[str, ...], defaults: Vector | None = None
) -> Matrix:
    """``values`` as (rows, channels). A shorter entry of a dict holds its last value.

    ``defaults`` stand in for the channels that a dict leaves out.
    """
    named = by_name(values, names, f"{keyword} channel")
    try:
        if named is not None:
            others = {} if defaults is None else dict(zip(names, defaults, strict=True))
            columns = [np.ravel((others | named)[name]).astype(float) for name in names]
            rows = max(map(len, columns))
            table = np.column_stack([np.pad(c, (0, rows - len(c)), "edge") for c in columns])
        else:
            table = np.asarray(values, dtype=float)
            if table.ndim < 2:
                table = table.reshape((-1, 1) if len(names) == 1 else (1, -1))
    except (KeyError, TypeError, ValueError):
        table = np.empty(0)
    if table.shape[1:] != (len(names),) or not len(table):
        raise DataError(
            f"{keyword} is {values!r}; expected a number for each of {list(names)}, or such rows."
        )
    return table
