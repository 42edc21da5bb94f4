"""Forward selection of terms, with exchanges, on the Gram matrix of the candidates.

Forward selection (orthogonal least squares; Chen, Billings and Luo, 1989) adds the term that lowers
the error most. On lagged data its early picks are often proxies for terms that come later, so after
each addition every chosen term is offered in exchange for the best of the others.
"""

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector

_MOST_TERMS = 60
_PATIENCE = 4
# A candidate with less than this share of its power outside the chosen terms is their copy.
_INDEPENDENT = 1e-13
# Smaller shares of the output's power are the rounding error of the Gram matrix.
_ROUNDING = 1e-14
# Candidates that gain alike to this many digits are tied, and the simplest of them wins.
_TIE = 1e-9


def select_terms(
    gram: Matrix, moments: Vector, power: float, rows: int, count: int | None
) -> list[int]:
    """Column 0 and ``count`` other columns of F that explain y, or as many as minimise MDL.

    ``gram``, ``moments`` and ``power`` are the means of F'F, F'y and y'y over ``rows`` rows.
    Fewer come back if the others are copies of those.
    """
    floor = _ROUNDING * power + 1e-300

    def description_length(subset: _Subset) -> float:
        # The best of many useless candidates gains about 2 log(candidates), whatever N is.
        price = max(np.log(rows), 2 * np.log(len(gram)))
        return rows * np.log(max(subset.error, floor)) + price * len(subset.columns)

    best = subset = _Subset(gram, moments, power, [0])
    most = count or min(_MOST_TERMS, rows // 3)
    for done in range(most):
        progress.report("Choosing terms", done, most)
        if (larger := subset.extended()) is None:
            break
        subset = larger
        while better := subset.exchanged(floor):
            subset = better
        if count or description_length(subset) < description_length(best):
            best = subset
        elif len(subset.columns) >= len(best.columns) + _PATIENCE:
            break
    progress.report("Choosing terms", most, most)
    return best.columns


class _Subset:
    """The least-squares fit on some columns, and what each other column has to add to it."""

    def __init__(self, gram: Matrix, moments: Vector, power: float, columns: list[int]) -> None:
        self._problem, self.columns = (gram, moments, power), columns
        # In an orthonormal basis of the chosen columns: all candidates, and the output.
        self._dual = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(columns, columns)]))
        self._candidates, self._output = self._dual @ gram[columns], self._dual @ moments[columns]
        self.error = float(power - self._output @ self._output)
        self._left_power = np.diag(gram) - np.sum(self._candidates**2, axis=0)
        self._left_moments = moments - self._output @ self._candidates

    def extended(self) -> "_Subset | None":
        """These columns and the best other one."""
        gains = self._gains(self._left_moments, self._left_power)
        return self._with([*self.columns, _first_best(gains)]) if gains.max() >= 0 else None

    def exchanged(self, floor: float) -> "_Subset | None":
        """The best exchange of one column for another, if it lowers the error."""
        # Dropping a column frees the direction that is orthogonal to all the other chosen ones.
        freed = (self._dual / np.linalg.norm(self._dual, axis=0)).T[1:]
        candidates, output = freed @ self._candidates, (freed @ self._output)[:, None]
        gains = self._gains(
            self._left_moments + output * candidates, self._left_power + candidates**2
        )
        gains -= output**2
        dropped, added = np.unravel_index(_first_best(gains.ravel()), gains.shape)
        needed = floor + 1e-6 * max(self.error, 0.0)
        if gains[dropped, added] <= needed:
            return None
        columns = self.columns.copy()
        columns[1 + dropped] = int(added)
        better = self._with(columns)
        return better if better and better.error < self.error - needed else None

    def _gains(self, moments: Matrix, powers: Matrix) -> Matrix:
        usable = powers > _INDEPENDENT * np.maximum(np.diag(self._problem[0]), 1e-12)
        usable[..., self.columns] = False
        return np.divide(moments**2, powers, out=np.full(powers.shape, -np.inf), where=usable)

    def _with(self, columns: list[int]) -> "_Subset | None":
        try:
            return _Subset(*self._problem, columns)
        except np.linalg.LinAlgError:  # Rounding hid that the new column is a copy.
            return None


def _first_best(gains: Vector) -> int:
    best = gains.max()
    return int(np.argmax(gains >= best - _TIE * abs(best)))
