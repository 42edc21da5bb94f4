"""Estimates of a model's error on fresh data, from its error on the training data.

With H the Hessian of V_N, R that of the penalties, and P a basis of the directions that the
active constraints leave free, Johansen's section 3.3 takes::

    S = (P'(H + R)P)^-1 P'HP,    d1 = tr S,    d2 = tr S^2

    FPECR = (1 + d2/N) / (1 - 2 d1/N + d2/N) V_N

The paper prints d1 and d2 the other way round in the denominator. The expected V_N is
sigma^2 (1 - 2 d1/N + d2/N), so that is a misprint, which shows only when there is a penalty.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.pem.losses.base import Expansion
from priorid.pem.qp import row_space
from priorid.pem.quadratic import Metric
from priorid.storage import Storable

# Smaller scaled errors are rounding, and must not decide between two exact models.
_ERROR_FLOOR = 1e-26
# Well above rounding, or the basis of a state would now and then count as a degree of freedom.
_NO_CURVATURE = 3e-14


@dataclass(frozen=True, eq=False)
class Criteria(Storable, kind="pem.criteria"):
    """Criteria for choosing between models, as ``model.criteria`` has them. Lower is better.

    With N rows, the mean squared error V_N, and the effective degrees of freedom d1 and d2::

        FPECR = (1 + d2/N) / (1 - 2 d1/N + d2/N) V_N

    For several outputs, errors are geometric means, which rank models alike in any units. All
    criteria assume white residuals at the horizon that was fitted. None of them estimates how a
    model fitted to one-step errors does in a free run.

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> small, large = (pid.ARX(n, n).fit(data).criteria for n in (1, 3))
    >>> round(small.d1), round(large.d1)
    (3, 7)
    """

    rows: int
    """N."""
    mse: float
    """V_N."""
    fpe: float
    """Counts every parameter that the data can identify."""
    fpec: float
    """Allows for the active constraints."""
    fper: float
    """Allows for the penalties."""
    fpecr: float
    """Allows for both."""
    aic: float
    """N log V_N + 2 d1, with the first term summed over the outputs."""
    mdl: float
    """N log V_N + d1 log N."""
    gcv: float
    """V_N / (1 - d1/N)^2."""
    d1: float
    """tr S, the effective degrees of freedom."""
    d2: float
    """tr S^2."""
    active_constraints: int
    """How many linearly independent constraints are active."""
    fpecr_by_output: Vector


class Influence:
    """How the estimate answers to noise: it moves by -M J'e / N, with M = P (P'(H + R)P)^-1 P'.

    ``metric`` is that of H + R, and ``active`` holds the gradients of the active constraints.
    """

    def __init__(self, loss: Expansion, rows: int, metric: Metric, active: Matrix) -> None:
        self._loss, self._rows, self._metric, self._active = loss, rows, metric, active
        pinned = row_space(active @ metric.basis)
        free = metric.basis - metric.basis @ pinned.T @ pinned
        self._matrix = free[:, ~metric.flat] @ metric.basis[:, ~metric.flat].T

        # Output j has d1_j = tr(M H_j), and takes d2_jk = tr(M H_j M H_k) from output k's noise.
        shares = [(own, self._matrix[:, own] @ part.hessian) for own, part in loss.outputs]
        self.d1 = np.array([np.trace(share[own]) for own, share in shares])
        self.d2 = np.array([[np.vdot(a[k].T, b[j]) for k, b in shares] for j, a in shares])
        if loss.states:
            self.d1 += loss.states.freedom
            self.d2 += np.diag(loss.states.freedom)

    def noise(self, errors: Vector) -> Vector:
        """The noise variances under which ``errors`` is the expected V_N of each output."""
        expected = np.diag(1 - 2 * self.d1 / self._rows) + self.d2 / self._rows
        if np.diag(expected).min() < 1e-6:  # The model can pass through every sample.
            return np.full_like(errors, np.inf)
        return np.maximum(np.linalg.lstsq(expected, errors)[0], 0.0)

    def final_errors(self, errors: Vector) -> Vector:
        """Each output's expected error on fresh data. For one output, the formula above."""
        noise = self.noise(errors)
        return errors + 2 * self.d1 / self._rows * noise if np.isfinite(noise).all() else noise

    def variances(self, errors: Vector, directions: Matrix) -> Vector:
        """The variance of each row of ``directions @ theta``."""
        if not np.isfinite(noise := self.noise(errors)).all():
            return np.full(len(directions), np.inf)
        response, total = directions @ self._matrix, np.zeros(len(directions))
        for (own, part), variance in zip(self._loss.outputs, noise, strict=True):
            total += variance * np.sum(response[:, own] @ part.hessian * response[:, own], axis=1)
        return np.maximum(total, 0.0) / self._rows

    @cached_property
    def undetermined(self) -> Matrix:
        """Orthonormal rows along which theta changes neither the cost nor an active constraint."""
        flat = row_space(self._metric.basis[:, self._metric.flat].T)
        if not (flat.size and self._active.size):
            return flat
        _, sizes, directions = np.linalg.svd(row_space(self._active) @ flat.T)
        return directions[np.sum(sizes > 1e-6) :] @ flat


def pooled(errors: Vector) -> float:
    """The geometric mean of the outputs' scaled errors."""
    return float(np.exp(np.mean(np.log(np.maximum(errors, _ERROR_FLOOR)))))


def assess(
    loss: Expansion, rows: int, hessian: Matrix, active: Matrix, y_std: Vector
) -> tuple[Criteria, Influence, Influence]:
    """The criteria of a fit whose cost has this ``hessian``, and two of the influences behind them.

    The first allows for the penalties and the constraints, the second for the constraints alone.
    """

    def with_and_without_constraints(curvature: Matrix) -> tuple[Influence, Influence]:
        metric = Metric(curvature, _NO_CURVATURE)
        free = Influence(loss, rows, metric, active[:0])
        return (Influence(loss, rows, metric, active) if active.size else free), free

    both, penalised = constrained, plain = with_and_without_constraints(loss.total.hessian)
    if not np.array_equal(hessian, loss.total.hessian):
        both, penalised = with_and_without_constraints(hessian)

    errors, units = loss.errors(np.zeros(loss.size)), float(np.exp(2 * np.mean(np.log(y_std))))
    final, d1 = both.final_errors(errors), float(both.d1.sum())
    deviance = rows * len(errors) * float(np.log(pooled(errors) * units))
    spare = 1 - both.d1 / rows
    criteria = Criteria(
        rows=rows,
        mse=units * pooled(errors),
        fpe=units * pooled(plain.final_errors(errors)),
        fpec=units * pooled(constrained.final_errors(errors)),
        fper=units * pooled(penalised.final_errors(errors)),
        fpecr=units * pooled(final),
        aic=deviance + 2 * d1 if np.isfinite(final).all() else np.inf,
        mdl=deviance + d1 * float(np.log(rows)) if np.isfinite(final).all() else np.inf,
        gcv=units * pooled(errors / spare**2) if spare.min() > 1e-6 else np.inf,
        d1=d1,
        d2=float(both.d2.sum()),
        active_constraints=len(row_space(active)),
        fpecr_by_output=final * y_std**2,
    )
    return criteria, both, constrained
