"""Q and sigma at each target (section 7.3), from the Hessian and the errors of a local cubic."""

import math
from itertools import combinations_with_replacement

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.data import Scaling
from priorid.dwo.function_class import LEAST_SIGMA
from priorid.errors import SettingError

MAX_REGRESSORS = 12
_ROWS_PER_TERM = 4
_FEWEST_FOR_SIGMA = 60  # Its standard error is then about a tenth.
_RIDGE = 1e-4


class LocalCubic:
    """A cubic in the regressors, fitted anew about each target.

    The cubic is fitted with Epanechnikov weights to the nearest rows, four for each term. Held
    inputs leave it rank-deficient, so its nonlinear terms get a slight ridge. The regressors are
    scaled by their standard deviations first, since (73) would depend on their units.
    """

    def __init__(self, phi: Matrix, values: Vector, *, for_sigma: bool = False) -> None:
        size, self._fewest = phi.shape[1], _FEWEST_FOR_SIGMA * for_sigma
        if size > MAX_REGRESSORS:
            raise SettingError(
                f"A local Q or sigma needs a cubic in {size} regressors, with "
                f"{math.comb(size + 3, 3):,} terms; the limit is {MAX_REGRESSORS} regressors. "
                "Use fewer, or leave them to be learned."
            )
        self._scaling, self._values = Scaling.of(phi), values - values.mean()
        self._points = self._scaling.scaled(phi)
        # Each term is a product of three columns of (1, d).
        self._terms = np.array([*combinations_with_replacement(range(size + 1), 3)])
        self._degrees = np.count_nonzero(self._terms, axis=1)

    def Q(self, target: Vector) -> Matrix:
        """T |D| T', where the Hessian is T D T': equations (72) and (73)."""
        design, gram, weights, near, radius = self._fit(target)
        theta = np.linalg.solve(gram, (weights * self._values[near]) @ design)
        hessian = np.zeros((target.size,) * 2)
        _, first, second = self._terms[self._degrees == 2].T - 1
        hessian[first, second] = theta[self._degrees == 2] / radius**2
        eigenvalues, axes = np.linalg.eigh(hessian + hessian.T)
        axes = axes / self._scaling.std[:, None]
        return axes * np.abs(eigenvalues) @ axes.T

    def sigma(self, target: Vector) -> float:
        """The root of e' W e / tr W (I - H), for the errors e, weights W and hat matrix H."""
        design, gram, weights, near, _ = self._fit(target)
        smoother = np.linalg.solve(gram, design.T * weights)
        errors = self._values[near] - design @ (smoother @ self._values[near])
        freedom = weights @ (1 - np.einsum("ti,it->t", design, smoother))
        variance = weights @ errors**2 / max(freedom, 1e-3)
        return max(math.sqrt(variance), LEAST_SIGMA * (float(self._values.std()) or 1.0))

    def _fit(self, target: Vector) -> tuple[Matrix, Matrix, Vector, Indices, float]:
        """The design, its weighted Gram matrix, the weights, and their rows and radius."""
        d = self._points - self._scaling.scaled(target)
        distances = np.einsum("ti,ti->t", d, d)
        count = min(max(_ROWS_PER_TERM * len(self._terms), self._fewest), len(d))
        near = np.argpartition(distances, count - 1)[:count]
        radius = math.sqrt(1.1 * distances[near].max()) or 1.0
        columns = np.column_stack([np.ones(count), d[near] / radius])
        design, weights = columns[:, self._terms].prod(axis=2), 1 - distances[near] / radius**2
        ridge = weights.sum() * np.where(self._degrees > 1, _RIDGE, 1e-12)
        return design, design.T * weights @ design + np.diag(ridge), weights, near, radius
