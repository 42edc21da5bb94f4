"""What the signals alone say against a free-run fit: feedback, and inputs that move together."""

from contextlib import suppress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import fdtrc

from priorid.arrays import Matrix, Vector
from priorid.data.dataset import Data, require_data
from priorid.data.dynamics import Moments, repeats
from priorid.errors import DataError

_OWN_LAGS, _OUTPUT_LAGS, _MOST_ROWS, _ROWS_PER_REGRESSOR = 12, 3, 20_000, 5
_CHANCE, _SHARE, _NEARLY_ALL = 1e-5, 0.03, 0.9
_FEWEST_MOVES = 24  # Fewer are too few for an F-test, and are mostly an operator's.
_BUSY = 0.5  # The share of the rows in which an input moves.
INSEPARABLE = 0.999
"""The share of an input's variance that the others explain, if it has no moves of its own."""
_JUMP = 8.0  # Typical errors, beyond which a move is taken for an operator's or a set point's.


def controlled_inputs(data: Data) -> list[str]:
    """The inputs that react to the outputs, as a controller's do.

    The first test is Granger's: the outputs' past predicts the input beyond its own past and that
    of the other inputs. A controller that acts within the sample shows in the present output: it
    moves the input against the plant's response, or explains all but the jumps of the set point.
    Logged set points explain those too. A periodic input was planned, whatever the tests say.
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

    moments, found, recent = None, [], slice(-_OUTPUT_LAGS - 1, -1)
    with suppress(DataError, np.linalg.LinAlgError):
        moments = Moments.of(data)
    for i, name in enumerate(data.inputs):
        now, own = u[:, i, -1], flat(np.ones(len(rows)), u[:, i, :-1])
        known, past = flat(own, np.delete(u, i, 1)[..., recent], r), flat(y[..., recent])
        if (moves := np.sum(now != u[:, i, -2])) < _BUSY * len(now):  # As a thermostat's do.
            is_controlled = moves >= _FEWEST_MOVES and _helps(now, known, past)
        else:
            with_present = flat(known, past, y[..., -1])
            errors = np.abs(_errors(with_present, now))
            calm = errors <= _JUMP * np.median(errors)
            earlier = flat(known, past)
            at_once = _share(now, earlier, y[..., -1])
            is_controlled = (
                _helps(now, known, past)
                or _helps(now[calm], known[calm], past[calm])
                or bool(r.size and _share(now, own, flat(y[..., -3:], r[..., -3:])) > _NEARLY_ALL)
                or bool(at_once > 2 * _SHARE and moments and moments.least_delay(i))
                # A direct term would pass the jumps of the input on too. A controller's do not.
                or _share(now[calm], earlier[calm], y[calm, :, -1]) > _NEARLY_ALL > 2 * at_once
            )
        if is_controlled and not repeats(data.stacked()[0][:, i]):
            found.append(name)
    return found


def _helps(target: Vector, known: Matrix, added: Matrix) -> bool:
    """An F-test of ``added``, which must also explain a share that matters."""
    share, count = _share(target, known, added), added.shape[1]
    spare = len(target) - known.shape[1] - count
    if spare <= 0 or share < _SHARE:
        return False
    return bool(fdtrc(count, spare, share / count / ((1 - share) / spare + 1e-300)) < _CHANCE)


def _share(target: Vector, known: Matrix, added: Matrix) -> float:
    """The share that ``added`` explains of what ``known`` leaves."""
    alone, helped = (np.mean(_errors(x, target) ** 2) for x in (known, np.hstack([known, added])))
    return float(1 - helped / alone) if alone > 1e-12 else 0.0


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
