"""What is assumed about the function: the classes of sections 4 and 5."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, Vector, frozen, require_shape
from priorid.checks import nonnegative
from priorid.errors import SettingError
from priorid.storage import Storable

LEAST_SIGMA = 1e-9
"""In standard deviations of the output."""
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class FunctionClass(Storable, kind="dwo.function_class"):
    """F2(Q, delta, Delta, R) of equation (35) for one output, with its noise, in the user's units.

    ``delta`` and ``Delta`` bound the distance of the value from ``a`` and of the gradient from
    ``b``, once any anchor is taken off. They are infinite in the plain class (26). ``sigma``
    is the standard deviation of the white noise, and ``Ce`` the bound on a disturbance (27).
    """

    Q: Matrix
    sigma: float
    Ce: float
    delta: float
    Delta: float
    R: Matrix
    a: float
    b: Vector

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("Q", "R"):
            require_shape(name, getattr(self, name), len(self.Q), len(self.Q))
        for name in ("sigma", "Ce", "delta", "Delta"):
            nonnegative(name, getattr(self, name), infinite=name.lower() == "delta")
        require_shape("b", self.b, len(self.Q))
        if not all(np.isfinite(part).all() for part in (self.Q, self.R, self.a, self.b)):
            raise SettingError("Q, R, a and b must be finite.")

    @classmethod
    def of_zero(cls, size: int, sigma: float) -> "FunctionClass":
        """The class of the zero function alone, in ``size`` regressors. It gives no weights."""
        flat = np.zeros((size, size))
        return cls(flat, sigma, 0.0, 0.0, 0.0, np.eye(size), 0.0, flat[0])

    def check_loaded(self) -> None:
        np.linalg.inv(self.R)  # No stricter than the solver, so that whatever ran will load.

    @property
    def is_plain(self) -> bool:
        """Whether value and gradient are unbounded, which gives the equalities (31)."""
        return self.delta == self.Delta == math.inf


def as_metric(name: str, value: ArrayLike, size: int, *, singular: bool) -> Matrix:
    """A scalar, diagonal or matrix as a symmetric (size, size) matrix that is positive definite.

    With ``singular``, semidefinite will do.
    """
    expected = f"a number, {size} numbers or a {size} x {size} matrix, one row for each regressor"
    try:
        matrix = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise SettingError(f"{name} is {value!r}; expected {expected}.") from None
    if matrix.shape not in ((), (size,), (size, size)):
        raise SettingError(f"{name} has shape {matrix.shape}; expected {expected}.")
    if not np.isfinite(matrix).all():
        raise SettingError(f"{name} holds a value that is not finite.")
    if matrix.ndim < 2:
        matrix = np.diag(np.broadcast_to(matrix, size))

    # Regressors have units of their own, so rounding is judged against the diagonal.
    root = np.sqrt(np.abs(np.diag(matrix)))
    root[root == 0] = np.sqrt(np.abs(matrix[root == 0]).max(axis=1, initial=0.0) + 1e-300)
    scaled = matrix / np.outer(root, root)
    if np.abs(scaled - scaled.T).max() > _ROUNDING:
        raise SettingError(f"{name} is not symmetric. It stands for a quadratic form.")
    least = np.linalg.eigvalsh(scaled)[0]
    if least < (-_ROUNDING if singular else _ROUNDING**1.5):
        found = "indefinite or negative" if least < -_ROUNDING else "singular"
        raise SettingError(
            f"{name} is {found}: its least eigenvalue is {np.linalg.eigvalsh(matrix)[0]:.3g}. "
            f"It must be positive {'semi' if singular else ''}definite."
        )
    return frozen((matrix + matrix.T) / 2)
