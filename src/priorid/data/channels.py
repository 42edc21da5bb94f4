"""What a model remembers of its training signals: names, sample time, centre and spread."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorid.arrays import Indices, Matrix, Vector, require_shape
from priorid.checks import nonnegative
from priorid.data.dataset import Data, require_data
from priorid.errors import DataError
from priorid.storage import Storable


@dataclass(frozen=True, eq=False)
class Scaling(Storable, kind="data.scaling"):
    """The mean, standard deviation and range of each column.

    A constant column has its exact value as ``mean``, and its size (or 1) as ``std``, so it
    scales to exactly zero.
    """

    mean: Vector
    std: Vector
    low: Vector
    high: Vector

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, values in self.stored_fields().items():
            require_shape(name, values, len(self.mean))
        if not (np.isfinite(self.mean + self.std).all() and (self.std > 0).all()):
            raise DataError("The signals are too large to scale: their spread is not finite.")

    @classmethod
    def of(cls, values: Matrix) -> "Scaling":
        """Measure the columns of ``values``, (N, columns), without their NaNs."""
        table = np.empty((4, values.shape[1]))
        for index, column in enumerate(values.T):
            column = np.array(column, dtype=float)  # The one copy, worked on in place.
            if (missing := np.isnan(column)).any():
                column = column[~missing]
            low, high = column.min(), column.max()
            if high - low <= 4 * np.spacing(max(abs(low), abs(high))):
                table[:, index] = low, abs(low) or 1.0, low, low
            else:
                mean = column.mean()
                column -= low
                column /= high - low  # Squares of raw values may overflow.
                column -= column.mean()
                std = np.sqrt(np.square(column, out=column).mean()) * (high - low)
                table[:, index] = mean, std, low, high
        return cls(*table)

    def scaled(self, values: Matrix) -> Matrix:
        """``values`` in standard deviations from the mean."""
        return (values - self.mean) / self.std


@dataclass(frozen=True, eq=False)
class Channels(Storable, kind="data.channels", version=2):
    """The names, sample time, scales and known units of the signals that a model was fitted to."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dt: float | None
    u: Scaling
    y: Scaling
    units: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("The input scaling", self.u.mean, len(self.inputs))
        require_shape("The output scaling", self.y.mean, len(self.outputs))
        if self.dt is not None:
            nonnegative("The sample time dt", self.dt, zero=False)

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Version 1 had no units."""
        return fields if version == 1 else super().migrate(fields, version)

    @classmethod
    def of(cls, data: Data) -> "Channels":
        """Measure training data."""
        u, y = require_data(data).stacked()
        if not data.outputs:
            raise DataError("The data has no outputs to fit a model to.")
        for name, column in zip(data.inputs + data.outputs, [*u.T, *y.T], strict=True):
            if np.isnan(column).all():
                raise DataError(f"Channel {name!r} has no values: every row is missing.")
        units = {name: unit for name, unit in data.units.items() if name not in data.setpoints}
        return cls(data.inputs, data.outputs, data.dt, Scaling.of(u), Scaling.of(y), units)

    def tapped(self, inputs: Indices) -> "Channels":
        """These channels with a tap on each of ``inputs``, which may repeat, as the inputs."""
        scaling = Scaling(*(values[inputs] for values in self.u.stored_fields().values()))
        names = tuple(f"tap {number}" for number in range(inputs.size))
        return Channels(names, self.outputs, None, scaling, self.y)

    def match(self, data: Data) -> Data:
        """``data`` with these channels in this order. Refuses another sample time."""
        return require_data(data).matched(self.inputs, self.outputs, self.dt)
