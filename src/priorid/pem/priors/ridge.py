"""The penalty on large parameters."""

from dataclasses import dataclass, replace

import numpy as np

from priorid.data import Data
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Penalty, WeightedPrior


@dataclass(frozen=True)
class Ridge(WeightedPrior):
    """Add ``weight * theta' theta`` to the mean squared error, with scaled channels.

    The constant is not penalised. FPECR chooses a weight that is left open.
    """

    def bind(self, model: ParametricModel, data: Data) -> Penalty:
        penalty = Penalty.on_theta(
            str(self), self.weight, np.eye(model.theta.size)[model.penalised]
        )
        return replace(penalty, least_weight=model.least_ridge)
