"""The user's own smooth constraints, G(theta) = 0 and K(theta) <= 0."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Vector
from priorid.data import Data
from priorid.errors import SettingError
from priorid.pem.parameters import Parameters
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Constraint, Prior
from priorid.pem.qp import Rows

_DIFFERENCE_STEP = 1e-6


class _Watched(Parameters):
    """Parameters that note which of them are read, so that only those are differentiated."""

    def __init__(self, names: tuple[str, ...], values: Vector, read: set[str]) -> None:
        super().__init__(names, values)
        self._read = read

    def __getitem__(self, name: str) -> float:
        self._read.add(name)
        return np.float64(super().__getitem__(name))  # Which gives inf where a float would raise.


@dataclass(frozen=True)
class _Custom(Prior):
    function: Callable[[Mapping[str, float]], ArrayLike]
    _: KW_ONLY
    name: str | None = None

    equal: ClassVar[bool]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise SettingError(
                f"{type(self).__name__} got {self.function!r}; expected a function of the "
                'parameters, such as lambda p: p["y(t-1)"] * p["u(t-1)"] - 1.'
            )

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        label = self.name or str(self)
        names, matrix, offset = model.parameter_map()
        sizes = np.linalg.norm(matrix, axis=1)

        def evaluate(values: Vector, read: set[str]) -> Vector:
            result = np.asarray(self.function(_Watched(names, values, read)))
            if result.dtype.kind not in "fiu":
                raise SettingError(
                    f"{label} returned {result.tolist()!r}; expected numbers. For a <= b, "
                    "return a - b."
                )
            return result.astype(float).ravel()

        def rows(model: ParametricModel) -> Rows:
            parameters, read = offset + matrix @ model.theta, set[str]()
            values = evaluate(parameters, read)
            jacobian = np.zeros((len(values), model.theta.size))
            for index in sorted(map(names.index, read)):
                step = _DIFFERENCE_STEP * np.clip(abs(parameters[index]) / sizes[index], 1e-2, None)
                move = step * sizes[index] * np.eye(1, len(names), index)[0]
                change = evaluate(parameters + move, set()) - evaluate(parameters - move, set())
                jacobian += np.outer(change / (2 * move[index]), matrix[index])
            # Dividing by the slope frees the tolerance from the function's units.
            slopes = np.linalg.norm(jacobian, axis=1)
            slopes[slopes == 0] = 1.0
            return Rows.of(label, values / slopes, jacobian / slopes[:, None], equal=self.equal)

        return Constraint(label, rows)


@dataclass(frozen=True)
class Equality(_Custom):
    """The constraint that your function of the parameters is zero.

    Parameters
    ----------
    function : callable
        A smooth function of a dict of the parameters, in the data's units. It may return one number
        or several.
    name : str, optional
        What summaries and errors call the constraint.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> product = pid.Equality(lambda p: p["y(t-1)"] * p["u(t-1)"] - 0.3)
    >>> found = pid.ARX(1, 1).fit(data, [product]).parameters
    >>> round(found["y(t-1)"] * found["u(t-1)"], 6)
    0.3
    """

    equal = True


@dataclass(frozen=True)
class Inequality(_Custom):
    """The constraint that your function of the parameters is at most zero.

    Parameters
    ----------
    function : callable
        A smooth function of a dict of the parameters, in the data's units. It may return one number
        or several.
    name : str, optional
        What summaries and errors call the constraint.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> fast = pid.Inequality(lambda p: p["y(t-1)"] ** 2 - 0.49, name="speed")
    >>> round(pid.ARX(1, 1).fit(data, [fast]).parameters["y(t-1)"], 6)
    0.7
    """

    equal = False
