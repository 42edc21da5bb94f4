"""What the signals alone say against a free-run fit: feedback, and inputs that move together."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import fdtrc

from priorid.arrays import Matrix, Vector
from priorid.data.dataset import Data, require_data
from priorid.data.dynamics import repeats

_OWN_LAGS, _OUTPUT_LAGS, _MOST_ROWS, _ROWS_PER_REGRESSOR = 12, 3, 20_000, 5
_CHANCE, _SHARE = 1e-5, 0.03
INSEPARABLE = 0.999
"""The share of an input's variance that the others explain, if it has no moves of its own."""
_JUMP = 8.0  # Typical errors, beyond which a move is taken for an operator's or a set point's.


def controlled_inputs(data: Data) -> list[str]:
    """The inputs that react to the outputs, as a controller's do.

    The test is Granger's: the outputs' past must foretell the input beyond its own past and that
    of the other inputs. Set points, if logged, make the test sharp: with them, the outputs explain
    nearly all that a controller does. A periodic input was planned, whatever the test says.
    """
    if not data.inputs:
        return []
    inputs, outputs, stride = len(data.inputs), len(data.outputs), 1 + len(data) // _MOST_ROWS
    width = inputs + outputs + len(data.setpoints)
    lags = min(_OWN_LAGS, len(data) // (_ROWS_PER_REGRESSOR * width))
    signals = (np.hstack([part.u, part.y, part.r]) for part in data.experiments)
    windows = [sliding_window_view(x, lags + 1, 0)[::stride] for x in signals if len(x) > lags]
    rows = np.concatenate([np.empty((0, width, lags + 1)), *windows])
    rows = rows[~np.isnan(rows).any(axis=(1, 2))]
    if lags < 2 or len(rows) < 2 * (lags + 1) * width:
        return []
    rows = rows - rows.mean(axis=(0, 2), keepdims=True)
    spread = rows.std(axis=(0, 2), keepdims=True)
    rows /= np.where(spread > 0, spread, 1.0)
    u, y, r = np.split(rows, [inputs, inputs + outputs], axis=1)

    def flat(*blocks: Matrix) -> Matrix:
        return np.column_stack([block.reshape(len(rows), -1) for block in blocks])

    found, recent = [], slice(-_OUTPUT_LAGS - 1, -1)
    for i, name in enumerate(data.inputs):
        known = flat(np.ones(len(rows)), u[:, i, :-1], np.delete(u, i, 1)[..., recent], r)
        tests = [flat(y[..., recent])]
        if _reacts(u[:, i, -1], known, tests[0]) or (
            r.size and _tracks(u[:, i, -1], flat(np.ones(len(rows)), u[:, i, :-1]), y, r)
        ):
            found += [name] * (not repeats(data.stacked()[0][:, i]))
    return found


def _reacts(target: Vector, known: Matrix, added: Matrix) -> bool:
    """An F-test of ``added``, on all the rows, or on those without the rare large moves."""
    both = np.hstack([known, added])
    errors = np.abs(_errors(both, target))
    usual = errors <= _JUMP * np.median(errors)
    for kept in (slice(None), usual):
        alone, helped = (np.sum(_errors(x[kept], target[kept]) ** 2) for x in (known, both))
        spare, count = len(target[kept]) - both.shape[1], added.shape[1]
        if spare > 0 and alone > 1e-12 * spare and helped < (1 - _SHARE) * alone:
            if fdtrc(count, spare, (alone - helped) / count / (helped / spare + 1e-300)) < _CHANCE:
                return True
    return False


def _tracks(target: Vector, known: Matrix, y: Matrix, r: Matrix) -> bool:
    """Whether the set points and outputs, this sample's too, explain nearly all of the moves."""
    loop = np.concatenate([y, r], axis=1)[..., -_OUTPUT_LAGS:].reshape(len(target), -1)
    alone, helped = (np.sum(_errors(x, target) ** 2) for x in (known, np.hstack([known, loop])))
    return bool(helped < 0.1 * alone)


def _errors(regressors: Matrix, target: Vector) -> Vector:
    return target - regressors @ np.linalg.lstsq(regressors, target, rcond=1e-10)[0]


def moving_together(data: Data, share: float) -> list[str]:
    """The inputs of whose variance the other inputs explain more than this ``share``."""
    u = require_data(data).stacked()[0]
    u = u[:: 1 + len(u) // (10 * _MOST_ROWS)]
    u = u[~np.isnan(u).any(axis=1)]
    moving = np.flatnonzero(np.ptp(u, axis=0) > 0) if len(u) else np.empty(0, dtype=int)
    if moving.size < 2 or len(u) <= 2 * moving.size:
        return []
    correlations = np.corrcoef(u[:, moving] / np.abs(u[:, moving]).max(axis=0), rowvar=False)
    inflation = np.diag(np.linalg.inv(correlations + 1e-12 * np.eye(moving.size)))
    return [data.inputs[i] for i in moving[1 - 1 / inflation > share]]
