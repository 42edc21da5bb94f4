"""Logs of one step or a few, which must be taken to begin at rest."""

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.data.dataset import Data

_ONE_STEP = 0.95  # The share of an input's variance that a single step explains.
_A_JUMP = 0.2  # Standard deviations. Less may be the noise of a measured input.
_FEW_STEPS, _FEWEST_ROWS = 5, 4
_TREND_DEVIATIONS, _TREND_SHARE = 4.0, 0.02
_MOST_ADDED_ROWS = 200


def is_step_test(stretch: Data) -> bool:
    """Whether the inputs make a few steps at most, and nothing before those speaks against rest.

    A free initial state can absorb the whole response to a step, and helps a model that is too
    simple to mimic it. So the fit's errors cannot test for rest. Only the rows before can.
    """
    u = stretch.u[:, np.ptp(stretch.u, axis=0) > 0]
    if not u.size or np.isnan(stretch.u).any():
        return False
    if not (held := _single_step(u)):
        steps = [jumps(column) for column in u.T]
        if not all(0 < each.size <= _FEW_STEPS for each in steps):
            return False
        if (held := 1 + min(each[0] for each in steps)) < _FEWEST_ROWS:
            return False
    measured = (y for y in stretch.y.T if not np.isnan(y).all())
    return not any(_has_trend(y[:held], np.nanmax(y) - np.nanmin(y)) for y in measured)


def is_single_step(stretch: Data) -> bool:
    """Whether each input steps once at most."""
    u = stretch.u[:, np.ptp(stretch.u, axis=0) > 0]
    return bool(u.size and _single_step(u))


def jumps(u: Vector) -> Indices:
    """The rows after which an input jumps, or none if it mostly changes by little."""
    changes = np.diff(u) ** 2
    rows = np.flatnonzero(changes > (_A_JUMP * np.nanstd(u)) ** 2)
    return rows if 2 * changes[rows].sum() > np.nansum(changes) else rows[:0]


def _single_step(u: Matrix) -> int:
    """The rows before the first step, if one step explains each input, and else 0."""
    u, before = (u - u.mean(axis=0)) / u.std(axis=0), np.arange(1, len(u))[:, None]
    explained = np.cumsum(u, axis=0)[:-1] ** 2 / (before * (len(u) - before))
    return int(1 + explained.argmax(axis=0).min()) if explained.max(axis=0).min() > _ONE_STEP else 0


def with_rest_before(data: Data) -> Data:
    """``data`` with more rows at rest before each step test, for regressions on a long past."""

    def lengthened(part: Data) -> Data:
        if not is_step_test(part):
            return part
        rows = np.maximum(np.arange(-min(len(part) // 4, _MOST_ADDED_ROWS), len(part)), 0)
        return Data(part.u[rows], part.y[rows], part.dt, inputs=part.inputs, outputs=part.outputs)

    return Data.concat(map(lengthened, data.experiments))


def _has_trend(y: Vector, span: float) -> bool:
    t = np.flatnonzero(~np.isnan(y))
    if t.size < _FEWEST_ROWS:
        return False
    y, t = y[t] - y[t].mean(), t - t.mean()
    slope = t @ y / (t @ t)
    deviation = np.sqrt(np.sum((y - slope * t) ** 2) / (t.size - 2) / (t @ t))
    return bool(abs(slope) > max(_TREND_DEVIATIONS * deviation, _TREND_SHARE * span / np.ptp(t)))
