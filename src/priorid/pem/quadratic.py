"""Quadratic models of a cost, and the change of variables that makes one a plain distance."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix, Vector

_WELL_CONDITIONED = 1e11
# A curvature this far below the largest is the rounding error of J'J.
_ROUNDING = 2e-15
# Constraints may still need to move along a flat direction, so it costs little, but not nothing.
_FLAT_CURVATURE = 1e-13
_BLOCK = 40


class Quadratic(NamedTuple):
    """value + 2 gradient' step + step' hessian step. For |r + J step|^2 they are r'r, J'r, J'J."""

    value: float
    gradient: Vector
    hessian: Matrix

    @classmethod
    def of_squares(cls, residuals: Vector, jacobian: Matrix) -> "Quadratic":
        """The Gauss-Newton model of a sum of squares."""
        return cls(float(residuals @ residuals), residuals @ jacobian, jacobian.T @ jacobian)

    def at(self, step: Vector) -> float:
        """The value after ``step``."""
        return max(self.value + float((2 * self.gradient + self.hessian @ step) @ step), 0.0)

    def shifted(self, step: Vector) -> "Quadratic":
        """The same function, expanded about the point after ``step``."""
        return Quadratic(self.at(step), self.gradient + self.hessian @ step, self.hessian)

    def plus(self, other: "Quadratic", weight: float) -> "Quadratic":
        """This function plus ``weight`` times another."""
        return Quadratic(
            self.value + weight * other.value,
            self.gradient + weight * other.gradient,
            self.hessian + weight * other.hessian,
        )


class Metric:
    """A basis W in which a Hessian is the identity: W'HW = I.

    Where H is singular, the columns of W that ``flat`` marks span its null space. No gradient
    is believed along them, so what the data cannot tell stays where it started.
    """

    def __init__(self, hessian: Matrix, rounding: float = _ROUNDING) -> None:
        diagonal = np.diag(hessian)
        largest = diagonal.max(initial=0.0) or 1.0
        scale = np.sqrt(np.where(diagonal > _ROUNDING**2 * largest, diagonal, largest))
        balanced = hessian / scale
        balanced /= scale[:, None]
        self.flat = np.zeros(len(scale), dtype=bool)
        with suppress(np.linalg.LinAlgError):
            basis = _lower_inverse(np.linalg.cholesky(balanced)).T
            if np.vdot(basis.T, basis.T) < _WELL_CONDITIONED:
                self.basis: Matrix = basis / scale[:, None]
                return
        curvatures, directions = np.linalg.eigh(balanced)
        self.flat = curvatures <= rounding * max(curvatures[-1], 1.0)
        curvatures[self.flat] = _FLAT_CURVATURE
        self.basis = directions / np.sqrt(curvatures) / scale[:, None]

    def newton_step(self, gradient: Vector) -> Vector:
        """The shortest step to the minimum: -H^+ gradient."""
        return self.basis @ np.where(self.flat, 0.0, -gradient @ self.basis)


def _lower_inverse(lower: NDArray[Any]) -> Matrix:
    """Invert a lower triangular matrix in place, by halves. NumPy's inverse takes it for full."""
    if len(lower) <= _BLOCK:
        lower[:] = np.linalg.inv(lower)
    else:
        half = len(lower) // 2
        first, second = _lower_inverse(lower[:half, :half]), _lower_inverse(lower[half:, half:])
        lower[half:, :half] = -(second @ lower[half:, :half]) @ first
    return lower
