"""An output that ramps after a step in an input, as a level does."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from priorid.data import Data
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Constraint, Prior, Range, as_range
from priorid.pem.priors.gain import Path
from priorid.pem.qp import Rows

# G has no value at its pole, so 1 / G is extrapolated from three points this far apart.
_BESIDE = 1e-6


@dataclass(frozen=True)
class Integrating(Prior):
    """The path from an input to an output has an integrator: 1 / G(1) = 0.

    It is for linear models, and cannot hold together with ``Stable()``.

    Parameters
    ----------
    slope
        The rate of the ramp after a unit step, lim (z - 1) G(z) / dt, in units of the output per
        unit of the input and of time: a value, or a range with None for an open end.
    input, output
        The channels, if there are several.

    Examples
    --------
    >>> import numpy as np
    >>> import priorid as pid
    >>> rng = np.random.default_rng(0)
    >>> flow = rng.normal(size=200)
    >>> level = 0.5 * np.cumsum(np.r_[0, flow[:-1]]) + 0.05 * rng.normal(size=200)
    >>> model = pid.ARX(1, 1).fit(pid.Data(flow, level), [pid.Integrating((0, None))])
    >>> round(model.parameters["y(t-1)"], 6)
    1.0

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.
    """

    slope: float | Range = (None, None)
    _: KW_ONLY
    input: str | None = None
    output: str | None = None

    def __post_init__(self) -> None:
        as_range("Integrating's slope", self.slope)

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        if not model.is_linear:
            self.refuse(model, "a linear model")
        label, path = str(self), Path(self, model, self.input, self.output, None)
        ends = np.multiply(as_range("slope", self.slope), (model.dt or 1.0) / path.unit)

        def rows(model: ParametricModel) -> Rows:
            (point,) = path.points(model)
            responses = (path.response(point, 1 + n * _BESIDE, None) for n in (1, 2, 3))
            # Each holds 1 / G and then its gradient.
            first, second, third = (np.r_[1 / g, -gradient / g**2] for g, gradient in responses)
            at_one, rise = 3 * (first - second) + third, (second - first) / _BESIDE
            parts = [
                Rows.between(label, at_one[0], at_one[1:], 0.0, 0.0),
                Rows.between(label, 1 / rise[0], -rise[1:] / rise[0] ** 2, *ends),
            ]
            return Rows.joined(parts, model.theta.size)

        return Constraint(label, rows)
