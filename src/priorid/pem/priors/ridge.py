"""The penalty on large parameters."""

from dataclasses import dataclass, replace

import numpy as np

from priorid.data import Data
from priorid.pem.estimable import Estimable
from priorid.pem.priors.base import Penalty, WeightedPrior


@dataclass(frozen=True)
class Ridge(WeightedPrior):
    """A penalty on the sum of the squared parameters.

    It adds ``weight * theta' theta`` to the mean squared error, with every channel scaled by its
    standard deviation. The constant is not penalised.

    Parameters
    ----------
    weight : float, optional
        By default, the one that minimises FPECR.

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> plain, shrunk = pid.ARX(5, 5).fit(data), pid.ARX(5, 5).fit(data, [pid.Ridge(0.1)])
    >>> shrunk.criteria.d1 < plain.criteria.d1  # The effective degrees of freedom.
    True
    """

    def bind(self, model: Estimable, data: Data) -> Penalty:
        penalty = Penalty.on_theta(
            str(self), self.weight, np.eye(model.theta.size)[model.penalised]
        )
        return replace(penalty, least_weight=model.least_ridge)
