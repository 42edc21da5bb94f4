"""Signals of any length on one time axis, cut down to what a screen can show."""

import numpy as np

from priorid.arrays import Vector
from priorid.data import Data

View = tuple[float, float]
WHOLE: View = (-np.inf, np.inf)
BINS = 1_500


class Timeline:
    """The experiments of some data, end to end on one axis, with a break at each join."""

    def __init__(self, data: Data) -> None:
        self.dt = data.dt
        self.joins = np.cumsum([len(part) for part in data.experiments])[:-1]
        samples = np.insert(np.arange(float(len(data))), self.joins, self.joins - 0.5)
        self.times = samples * (data.dt or 1.0)

    def broken(self, values: Vector) -> Vector:
        """One value for each sample, as one for each of ``times``."""
        return np.insert(values, self.joins, np.nan) if len(self.joins) else values


def extremes(
    times: Vector, lower: Vector, upper: Vector, view: View = WHOLE, bins: int = BINS
) -> tuple[Vector, Vector, Vector]:
    """The start, least and greatest value of each bin of the samples in ``view``."""
    first, last = np.searchsorted(times, sorted(view))
    seen = slice(max(first - 1, 0), last + 1)
    times, lower, upper = times[seen], lower[seen], upper[seen]
    if len(times) <= 2 * bins:
        return times, lower, upper
    starts = np.linspace(0, len(times) - 1, bins).astype(int)
    return times[starts], np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)


def thinned(
    times: Vector, values: Vector, view: View = WHOLE, bins: int = BINS
) -> tuple[Vector, Vector]:
    """The points of a line that looks like the whole signal in ``view``. No spike is lost."""
    times, low, high = extremes(times, values, values, view, bins)
    if np.array_equal(low, high, equal_nan=True):
        return times, low
    return np.repeat(times, 2), np.column_stack([low, high]).ravel()
