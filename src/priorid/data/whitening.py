"""Prewhitening: filter inputs and outputs alike, so that the disturbance becomes white.

A linear plant is the same between the filtered signals, and a free-run fit to them is close to a
prediction-error fit. The filter is the A of a long ARX model, which is consistent under feedback
(Zhu, Multivariable System Identification for Process Control, 2001, chapter 6).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from priorid.arrays import Matrix, Vector
from priorid.data.channels import Channels
from priorid.data.dataset import Data

_MOST_LAGS, _ROWS_PER_REGRESSOR = 20, 8


def prewhitened(data: Data, channels: Channels) -> Data:
    """Stretches with no missing input, filtered about the channels' means."""
    parts = [
        np.hstack([channels.u.scaled(part.u), channels.y.scaled(part.y)])
        for part in data.interpolate().experiments
    ]
    inputs = len(data.inputs)
    a = np.mean([_denominator(parts, inputs, j) for j in range(len(data.outputs))], axis=0)
    filtered = [
        sliding_window_view(np.pad(part, [(len(a) - 1, 0), (0, 0)], "edge"), len(a), 0) @ a[::-1]
        for part in parts
    ]
    us = [channels.u.mean + channels.u.std * part[:, :inputs] for part in filtered]
    ys = [channels.y.mean + channels.y.std * part[:, inputs:] for part in filtered]
    for y, part in zip(ys, data.experiments, strict=True):
        y[np.isnan(part.y)] = np.nan
        y[: min(len(a), len(y) // 4)] = np.nan  # These rows miss some of their past.
    if any(np.isnan(column).all() for column in np.vstack(ys).T):
        return data
    return Data(us, ys, data.dt, inputs=data.inputs, outputs=data.outputs)


def _denominator(parts: list[Matrix], inputs: int, output: int) -> Vector:
    lags = min(_MOST_LAGS, sum(map(len, parts)) // (_ROWS_PER_REGRESSOR * (inputs + 1)))
    columns = [*range(inputs), inputs + output]
    windows = [sliding_window_view(p[:, columns], lags + 1, 0) for p in parts if len(p) > lags]
    rows = np.concatenate([np.empty((0, inputs + 1, lags + 1)), *windows])
    rows = rows[~np.isnan(rows).any(axis=(1, 2))]
    if not lags or len(rows) <= 2 * lags * (inputs + 1):
        return np.eye(1, lags + 1)[0]
    past = np.column_stack([np.ones(len(rows)), rows[..., :-1].reshape(len(rows), -1)])
    weights = np.linalg.lstsq(past, rows[:, -1, -1], rcond=1e-6)[0]
    return np.append(1.0, -weights[: -lags - 1 : -1])
