"""V_N of a state-space model."""

from typing import Any

import numpy as np

from priorid.arrays import Matrix
from priorid.data import Data
from priorid.pem.losses.base import Errors, Expansion, Horizon, Loss
from priorid.pem.losses.simulation import Simulation

# This error in each initial state may add this much to the mean squared error of each output.
_STATE_ERROR, _TOLERATED = 0.03, 0.03


class StateSpaceLoss(Loss):
    """The errors of runs on aligned data: inputs that wait are known, not estimated as states.

    A whole free run can be fitted with an unstable mode that its initial state cancels exactly.
    No window of past data tells a state that precisely, so such a model is useless, and is not
    admitted.
    """

    def __init__(self, model: Any, data: Data, horizon: Horizon) -> None:
        self._runs = Simulation(model.undelayed, model.layout.aligned(data), horizon)
        self._tolerated = _TOLERATED * len(data.outputs) if horizon == "simulation" else np.inf
        self.rows = self._runs.rows

    def initial_states(self, model: Any) -> Matrix:
        model = model.undelayed
        states = self._runs.initial_states(model)
        if np.isfinite(self._tolerated) and np.isfinite(value := self._runs.value(model, states)):
            # The model that a descent starts from is always allowed.
            self._tolerated = max(self._tolerated, 1.2 * (self._perturbed(model, states) - value))
        return states

    def errors(self, model: Any, states: Matrix) -> Errors:
        return self._runs.errors(model.undelayed, states)

    def admits(self, model: Any, states: Matrix, value: float) -> bool:
        limit = value + self._tolerated
        return limit == np.inf or self._perturbed(model.undelayed, states) <= limit

    def expand(self, model: Any, states: Matrix, damping: float = 0.0) -> Expansion:
        return self._runs.expand(model.undelayed, states, damping)

    def _perturbed(self, model: Any, states: Matrix) -> float:
        return self._runs.value(model, states + _STATE_ERROR)
