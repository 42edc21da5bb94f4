"""Whether a model's errors still depend on what was known, as those of too simple a model do."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from priorid.arrays import Matrix
from priorid.data import Data, Scaling

_ROWS_PER_REGRESSOR, _MOST_FACTORS = 6, 6
# p-values, each with the share that must be explained. A short log cannot reach the first.
_LIMITS = (1e-4, 0.02), (0.02, 0.06)


class Dependence(NamedTuple):
    """The share of the errors' variance that regressors explain beyond chance, and its p-value."""

    share: float
    chance: float

    @property
    def is_significant(self) -> bool:
        return bool(any(self.chance < chance and self.share > share for chance, share in _LIMITS))


def dependence(stretches: Sequence[Data], errors: Sequence[Matrix]) -> Dependence:
    """An F-test of the ``errors`` in the last rows of each stretch, for the worst output.

    The regressors are the past inputs, smoothed at every time scale. They are also
    products of the last inputs and outputs, up to the third degree. That extends the
    cross-correlation test of residuals to nonlinear terms, as Billings and Voon (1986) did.
    """
    scales = int(np.log2(max(max(map(len, stretches)) / 8, 2)))
    e = np.concatenate(errors)
    tests = []
    for j, column in enumerate(e.T):
        parts = [_regressors(part, j, scales) for part in stretches]
        table = np.concatenate(
            [x[len(x) - len(own) :] for x, own in zip(parts, errors, strict=True)]
        )
        known = ~np.isnan(column) & ~np.isnan(table).any(axis=1)
        table, column = table[known, : known.sum() // _ROWS_PER_REGRESSOR], column[known]
        if table.size and column.std() > 0:
            table, column = Scaling.of(table).scaled(table), column - column.mean()
            weights, _, count, _ = np.linalg.lstsq(table, column, rcond=1e-7)
            left, spare = (
                np.mean((column - table @ weights) ** 2) / column.var(),
                len(column) - count - 1,
            )
            ratio = (1 - left) / max(count, 1) / (left / spare + 1e-300)
            tests.append(
                Dependence(
                    1 - left * (len(column) - 1) / spare, fdtrc(max(count, 1), spare, max(ratio, 0))
                )
            )
    return min(tests, key=lambda test: (test.chance, -test.share), default=Dependence(0.0, 1.0))


def _regressors(stretch: Data, output: int, scales: int) -> Matrix:
    """Row t holds the inputs up to t, which are the taps of a model, and the output up to t - 1."""
    from scipy.signal import lfilter

    u = stretch.u - stretch.u[0]
    if not u.size:
        return u
    smooth = [u]
    for pole in np.exp(-(0.5 ** np.arange(-1, scales))):
        smooth.append(lfilter([1 - pole], [1, -pole], smooth[-1], axis=0))
    columns = list(smooth)
    y = stretch.y[:, [output]]
    last = np.vstack([y[:1], y[:-1]])
    factors = [last[:, 0], np.diff(last[:, 0], prepend=last[0]), *stretch.u.T, *smooth[2].T]
    for degree in (2, 3):
        terms = combinations_with_replacement(
            [f - np.nanmean(f) for f in factors[:_MOST_FACTORS]], degree
        )
        columns += [np.prod(term, axis=0) for term in terms]
    return np.column_stack(columns)
