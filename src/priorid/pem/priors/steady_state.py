"""Known steady states."""

from dataclasses import dataclass

import numpy as np

from priorid.data import Data
from priorid.errors import SettingError
from priorid.model.levels import Levels, as_levels
from priorid.pem.losses.one_step import predictions
from priorid.pem.narx.base import NarxModel
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Constraint, Measurement, Penalty
from priorid.pem.priors.operating_point import OperatingPoint
from priorid.pem.qp import Rows


@dataclass(frozen=True)
class SteadyState(Measurement):
    """Known points at which the plant can rest.

    Parameters
    ----------
    u, y : float, array_like or dict
        The inputs and the outputs, each (points, channels), or with an entry for each channel by
        name.
    soft : bool, default False
        Take the points as noisy data. The penalty is their mean squared error: for a NARX model,
        that of one step from the steady state.
    weight : float, optional
        The weight of that penalty, which implies ``soft``. By default FPECR chooses it.

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> model = pid.ARX(1, 1).fit(data, [pid.SteadyState(u=5, y=11)])
    >>> model.steady_state(5)[0].round(3)
    array([11.])
    """

    u: Levels
    y: Levels

    def bind(self, model: ParametricModel, data: Data) -> Constraint | Penalty:
        label, y_std = str(self), model.channels.y.std
        u, y = as_levels("u", self.u, model.inputs), as_levels("y", self.y, model.outputs)
        if len(u) != len(y):
            raise SettingError(f"{label} has {len(u)} points of u and {len(y)} of y.")

        def rows(model: ParametricModel) -> Rows:
            if isinstance(model, NarxModel):
                phi = np.array([model.lags.spread(*point) for point in zip(y, u, strict=True)])
                reached, slopes = predictions(model, phi)
            else:
                points = OperatingPoint.at_rest(model, u)
                reached = np.array([point.y for point in points])
                slopes = np.array([point.output_gradient for point in points])
            jacobian = (slopes / y_std[:, None]).reshape(y.size, -1)
            return Rows.of(label, ((reached - y) / y_std).ravel(), jacobian, equal=True)

        if not (isinstance(model, NarxModel) and model.is_linear_in_theta):
            return self.term(rows)
        at_zero = rows(model.with_theta(0 * model.theta))
        return self.term(lambda model: at_zero.shifted(model.theta), is_linear=True)
