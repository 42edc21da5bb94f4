"""The bounds of one step, with a row for each sample of the horizon."""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.control.settings import Bounds


class Limits(NamedTuple):
    """The lowest and highest values, (rows, channels)."""

    low: Matrix
    high: Matrix

    @property
    def channels(self) -> Indices:
        """Those that have a bound in any row."""
        return Bounds(self.low.max(axis=0), self.high.min(axis=0)).channels

    def fill(self, bounds: "Bounds | Limits") -> None:
        """Take these values."""
        self.low[:], self.high[:] = bounds


def padded(rows: Matrix, count: int) -> Matrix:
    """Exactly ``count`` rows. The last one holds."""
    return rows[np.minimum(np.arange(count), len(rows) - 1)]


def for_plans(u: Limits, du: Bounds, previous: Vector, moves: int, switched: Indices) -> Limits:
    """Bounds on the ``moves`` rows of a plan, given those on the inputs over the whole horizon.

    The last row is held, so it must meet all later bounds. Each row must also be near enough to
    later bounds to reach them at the rate ``du``, as far as it can get there from ``previous``.
    """
    low, high = u.low[:moves].copy(), u.high[:moves].copy()
    low[-1], high[-1] = u.low[moves - 1 :].max(axis=0), u.high[moves - 1 :].min(axis=0)
    for row in range(moves - 2, -1, -1):
        low[row] = np.maximum(low[row], low[row + 1] - du.high)
        high[row] = np.minimum(high[row], high[row + 1] - du.low)
    steps = np.arange(1, moves + 1)[:, None]
    own = u.low[:moves], u.high[:moves]
    low = np.clip(np.minimum(low, previous + steps * du.high), *own)
    high = np.clip(np.maximum(high, previous + steps * du.low), *own)
    conflict = low > high
    conflict[:, switched] = True  # Their bounds are their only two values.
    return Limits(np.where(conflict, own[0], low), np.where(conflict, own[1], high))
