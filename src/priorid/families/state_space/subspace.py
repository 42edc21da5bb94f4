"""A first linear model, by predictor-based subspace identification.

A long ARX model predicts the next outputs from the past. The leading singular directions of
those predictions are the state, and regressions on that state give the matrices. Only
one-step regressions touch the data, so the estimate is consistent under feedback as well.

This is a variant of SSARX (Jansson, Subspace identification and ARX modeling, 2003) and PBSID
(Chiuso, The role of vector autoregressive modeling in predictor-based subspace identification,
2007). It differs in that the predictions feed on each other, with the future inputs at their mean.
"""

from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Mask, Matrix, Tensor, Vector
from priorid.data import Channels, Data
from priorid.errors import DataError

_MOST_ROWS, _USUAL_COLUMNS, _COLUMNS_PER_STATE = 20_000, 120, 10
_ROWS_PER_COLUMN = 4
_DITHER = 1e-9  # As if by white noise, so that exact or constant data has full rank too.


class LinearSystem(NamedTuple):
    """x+ = transition [1, x, u] + gain e and y = output [1, x, direct u] + e, in scaled signals."""

    transition: Matrix
    output: Matrix
    gain: Matrix
    states: Matrix
    """Rows of x from the data."""
    noise: Vector
    """The RMS of e."""

    @property
    def a(self) -> Matrix:
        """The state matrix, as a view."""
        return self.transition[:, 1 : 1 + len(self.transition)]

    def stabilised(self) -> "LinearSystem":
        """This system with each unstable pole reflected in the unit circle."""
        poles, vectors = np.linalg.eig(self.a)
        if (sizes := np.abs(poles)).max() <= 1:
            return self
        stable = self._replace(transition=self.transition.copy())
        stable.a[:] = (vectors * poles / np.maximum(sizes, 1) ** 2 @ np.linalg.pinv(vectors)).real
        return stable


def subspace_systems(
    data: Data, channels: Channels, order: int, direct: Mask
) -> list[LinearSystem]:
    """Estimates from a short, a middling and a long past. ``direct`` inputs reach y(t)."""
    outputs, width = len(data.outputs), len(data.outputs) + len(data.inputs)
    shortest = -(-order // outputs)
    columns = min(len(data) // _ROWS_PER_COLUMN, max(_USUAL_COLUMNS, _COLUMNS_PER_STATE * order))
    longest = min(columns // width, 4 * order + 12)
    filled, past = data.interpolate(), max(longest, shortest)
    while len(windows := _windows(filled, channels, past)) < 2 * past * width and past > shortest:
        past = max(past // 2, shortest)
    if len(windows) <= order + len(data.inputs) + 1:
        raise DataError(
            f"Too few rows: {len(data)} samples give {len(windows)} complete rows with {past} "
            f"samples of history each, too few for {order} states. Use more data or a lower order."
        )
    # The triangular factor stands in for the rows in every regression, at their precision.
    table = np.column_stack([np.ones(len(windows)), windows.reshape(len(windows), -1)])
    dither = _DITHER * np.eye(table.shape[1])
    factor: Any = np.linalg.qr(np.vstack([table / np.sqrt(len(table)), dither]), mode="r")
    spans = [(shortest, 2 * order), ((shortest + past) // 2, past + order), (past, 4 * past)]
    sample = windows[:: 1 + len(windows) // 64]
    return [_realise(factor, sample, order, outputs, direct, *span) for span in spans]


def _windows(data: Data, channels: Channels, past: int) -> Tensor:
    """The scaled outputs and inputs at lags 0 to ``past``, if complete: (rows, lag, channel)."""
    parts = []
    for experiment in data.experiments:
        signals = np.hstack([channels.y.scaled(experiment.y), channels.u.scaled(experiment.u)])
        now = np.arange(past, len(signals), 1 + len(data) // _MOST_ROWS)
        rows = signals[now[:, None] - np.arange(past + 1)]
        parts.append(rows[~np.isnan(rows).any(axis=(1, 2))])
    return np.concatenate(parts)


def _realise(
    factor: Matrix, sample: Tensor, order: int, outputs: int, direct: Mask, past: int, future: int
) -> LinearSystem:
    width = sample.shape[2]
    one, signals = factor[:, :1], factor[:, 1:]
    y, u = signals[:, :outputs], signals[:, outputs:width]
    before, after = signals[:, width : (past + 1) * width], signals[:, : past * width]
    predictor = _regress(np.hstack([before, u[:, direct], one]), y)[:, : past * width]

    # What each entry of the past adds to the coming outputs, if the inputs rest at their mean.
    shifting, responses = np.eye(past * width), []
    for _ in range(future):
        responses.append(predictor @ shifting)
        shifting = np.vstack(
            [responses[-1], np.zeros((width - outputs, past * width)), shifting[:-width]]
        )
        if np.abs(responses[-1]).max() > 1e3 * np.abs(predictor).max() and len(responses) > order:
            break  # An unstable mode would soon hide all others.
    centred = before[1:]
    directions = np.linalg.svd(centred @ np.vstack(responses).T, full_matrices=False)[0]
    basis = _regress(centred, directions[:, :order]).T

    known = np.hstack([one, before @ basis, u])
    seen = known[:, np.concatenate([np.ones(1 + order, bool), direct])]
    output = _regress(seen, y)
    errors = y - seen @ output.T
    both = _regress(np.hstack([known, errors]), after @ basis)
    states = sample[:, 1 : past + 1].reshape(len(sample), -1) @ basis
    noise = np.linalg.norm(errors, axis=0)
    return LinearSystem(both[:, :-outputs], output, both[:, -outputs:], states, noise)


def _regress(regressors: Matrix, targets: Matrix) -> Matrix:
    """Coefficients, (targets, regressors), that are small where the data says nothing."""
    size = regressors.shape[1]
    padded = np.vstack([targets, np.zeros((size, targets.shape[1]))])
    return np.linalg.lstsq(np.vstack([regressors, _DITHER * np.eye(size)]), padded)[0].T
