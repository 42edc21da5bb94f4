"""Logs of a single step, which must be taken to begin at rest."""

import numpy as np

from priorid.arrays import Vector
from priorid.data.dataset import Data

_ONE_STEP = 0.95  # The share of an input's variance that a single step explains.
_TREND_DEVIATIONS, _TREND_SHARE = 4.0, 0.02
_MOST_ADDED_ROWS = 200


def is_step_test(stretch: Data) -> bool:
    """Whether each input steps once at most, and nothing before that speaks against rest.

    A free initial state can absorb the whole response to one step, and helps a model that is too
    simple to mimic it. So the fit's errors cannot test for rest. Only the rows before can.
    """
    u = stretch.u[:, np.ptp(stretch.u, axis=0) > 0]
    if not u.size or np.isnan(stretch.u).any():
        return False
    u, before = (u - u.mean(axis=0)) / u.std(axis=0), np.arange(1, len(u))[:, None]
    explained = np.cumsum(u, axis=0)[:-1] ** 2 / (before * (len(u) - before))
    if explained.max(axis=0).min() < _ONE_STEP:
        return False
    held = 1 + explained.argmax(axis=0).min()
    return not any(
        _has_trend(y[:held], np.nanmax(y) - np.nanmin(y))
        for y in stretch.y.T
        if not np.isnan(y).all()
    )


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
    if t.size < 4:
        return False
    y, t = y[t] - y[t].mean(), t - t.mean()
    slope = t @ y / (t @ t)
    deviation = np.sqrt(np.sum((y - slope * t) ** 2) / (t.size - 2) / (t @ t))
    return bool(abs(slope) > max(_TREND_DEVIATIONS * deviation, _TREND_SHARE * span / np.ptp(t)))
