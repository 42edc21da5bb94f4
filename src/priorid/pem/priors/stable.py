"""Stability, as constraints on the poles."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix
from priorid.checks import nonnegative
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model.levels import Levels, as_levels
from priorid.pem.estimable import Estimable, Transition
from priorid.pem.priors.base import Constraint, Prior
from priorid.pem.priors.operating_point import OperatingPoint
from priorid.pem.qp import Rows

# A pole that has to move is put this far inside the circle, where rounding cannot undo it.
_MARGIN = 1e-6
# Any pole this far inside is left alone.
_INSIDE = 1e-8
# Poles nearer the origin than this share of the radius are not watched. Delays put many at zero.
_WATCHED = 0.3
_ROUNDING = 4e-14
_DISTINCT = 1e4  # A matrix of eigenvectors whose inverse is smaller than this is well conditioned.
_DEFAULT_LEVELS = 5


@dataclass(frozen=True)
class Stable(Prior):
    """The constraint that every pole lies inside a circle.

    - A linear model is stable, and one that already was is unchanged.
    - A linear part plus a bounded one gets a stable linear part, so bounded inputs give
      bounded outputs.
    - Any other model is stable near its steady states at five levels of the inputs.

    Parameters
    ----------
    radius : float, default 1
        The circle's radius. Below 1, it also bounds how slow a mode can be.
    at : float, array or dict, optional
        Input levels at which a nonlinear model is to be locally stable too.

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> round(pid.ARX(1, 1).fit(data, [pid.Stable(radius=0.7)]).parameters["y(t-1)"], 3)
    0.7
    """

    radius: float = 1.0
    _: KW_ONLY
    at: Levels | None = None

    def __post_init__(self) -> None:
        if nonnegative("Stable's radius", self.radius, zero=False) > 1:
            raise SettingError(f"Stable's radius is {self.radius}; expected at most 1.")

    def bind(self, model: Estimable, data: Data) -> Constraint:
        label, u, notes = str(self), model.channels.u, []
        is_bounded = model.linear_part() is not None
        levels = np.empty((0, len(model.inputs)))
        if not model.is_linear:
            if is_bounded:
                notes.append(
                    "The linear part is stable and the rest is bounded, so bounded inputs give "
                    "bounded outputs. That does not rule out a limit cycle."
                )
            if self.at is not None:
                levels = as_levels("at", self.at, model.inputs, u.mean)
            elif not is_bounded:
                levels = np.unique(np.linspace(u.low, u.high, _DEFAULT_LEVELS), axis=0)
            if len(levels):
                notes.append(
                    f"Local stability is enforced at sample points only: the steady states at "
                    f"{len(levels)} input levels."
                )

        def rows(model: Estimable) -> Rows:
            points = OperatingPoint.at_rest(model, levels) if len(levels) else []
            transitions = [point.transition() for point in points]
            if part := model.linear_part():
                transitions.append(part)
            elif model.is_linear:
                transitions.append(OperatingPoint.anywhere(model).transition())
            size = model.theta.size
            return Rows.joined([pole_rows(label, t, self.radius, size) for t in transitions], size)

        return Constraint(label, rows, note=" ".join(notes))


def pole_rows(label: str, transition: Transition, radius: float, size: int) -> Rows:
    """Keep the poles inside, two at a time.

    The modulus of a pole has an infinite slope where two poles meet, as they do at the optimum
    for a double integrator. Their sum s and product p stay smooth, and both lie inside the unit
    circle exactly when p <= 1 and |s| <= 1 + p.
    """
    aim = radius * (1 - _MARGIN)
    poles, right = np.linalg.eig(transition.matrix / aim)
    values, gradients = [], []
    if (np.abs(poles) > _WATCHED).any():
        left = _left_vectors(transition.matrix / aim, poles, right)
    for group in _pairs(poles):
        slopes = [transition.gradient(left[i], right[:, i]) / aim for i in group]
        a, da = poles[group[0]], slopes[0]
        b, db = (poles[group[1]], slopes[1]) if len(group) == 2 else (0.0, 0.0)
        product, d_product = a * b, a * db + b * da
        values += [a + b - product - 1, -a - b - product - 1, product - 1]
        gradients += [da + db - d_product, -da - db - d_product, d_product]

    rows = Rows.of(label, np.real(values), np.real(gradients).reshape(-1, size))
    excess = _largest_pole(transition.matrix, poles * aim, radius) / (radius * (1 - _INSIDE)) - 1
    if excess <= 0:
        return rows._replace(values=np.minimum(rows.values, 0.0))
    # Near a double pole the rows are as small as the excess squared, and would pass for met.
    worst = rows.values.argmax()
    rows.values[worst] = max(rows.values[worst], _ROUNDING)
    boost = max(1.0, max(excess, _MARGIN) / rows.values[worst])
    return rows._replace(values=boost * rows.values, jacobian=boost * rows.jacobian)


def _largest_pole(matrix: Matrix, poles: NDArray[Any], radius: float) -> float:
    """The spectral radius, allowing for rounding, which scatters a cluster of poles widely."""
    largest = np.abs(poles).max(initial=0.0)
    if not 0.98 * radius < largest < radius:
        return largest
    patterns = np.cos(np.outer([1, 2], np.arange(matrix.size))).reshape(2, *matrix.shape)
    blurs = _ROUNDING * np.abs(matrix) * np.concatenate([patterns, -patterns])
    return max(largest, np.abs(np.linalg.eigvals(matrix + blurs)).max())


def _left_vectors(matrix: Matrix, poles: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """Rows w with w'A = pole w' and w'v = 1, for the poles that are watched."""
    with suppress(np.linalg.LinAlgError):
        if np.abs(left := np.linalg.inv(right)).max() < _DISTINCT:
            return left
    watched = np.abs(poles) > _WATCHED  # Those of delays have no basis of eigenvectors.
    their_poles, vectors = np.linalg.eig(matrix.T)
    span = vectors[:, np.argsort(-np.abs(their_poles))[: watched.sum()]].T
    left = np.zeros(right.shape, dtype=np.result_type(span, right))
    left[watched] = np.linalg.pinv(span @ right[:, watched], rcond=1e-15) @ span
    return left


def _pairs(poles: NDArray[Any]) -> Iterator[list[int]]:
    """The watched poles: each complex one with its conjugate, each real one with its neighbour."""
    watched = np.abs(poles) > _WATCHED
    for index in np.flatnonzero(watched & (poles.imag > 0)):
        yield [int(index), int(index) + 1]  # LAPACK lists the conjugate next.
    for side in (1, -1):
        real = np.flatnonzero(watched & (poles.imag == 0) & (side * poles.real > 0))
        outermost_first = real[np.argsort(-np.abs(poles[real]))].tolist()
        for first in range(0, len(real), 2):
            yield outermost_first[first : first + 2]
