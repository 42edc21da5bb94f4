"""The choice of an integrator and its step, by what halving the step does to the loss."""

import math
from dataclasses import replace
from typing import Any

from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.families.grey.discretising import discretised
from priorid.families.grey.graph import Graph
from priorid.families.grey.model import MOST_SUBSTEPS, GreyBoxModel, Method
from priorid.pem.losses.base import Horizon

# Errors below this share of the output's variance are finer than any sensor.
_EXACT = 1e-8


class Integrators:
    """The ``choices`` of method and substeps for these equations, from the cheapest on."""

    def __init__(
        self, equations: Graph, limits: Matrix, scale: Vector, choices: list[tuple[Method, int]]
    ) -> None:
        self._equations, self._limits, self._scale, self.choices = equations, limits, scale, choices
        self._graphs: dict[Method, tuple[Graph, Graph]] = {}

    def fields(self, choice: tuple[Method, int]) -> dict[str, Any]:
        """What a model that integrates in this way holds."""
        method, substeps = choice
        if method not in self._graphs:
            self._graphs[method] = discretised(self._equations, method, self._limits, self._scale)
        advance, slopes = self._graphs[method]
        return {
            "method": method,
            "substeps": substeps,
            "advance": advance,
            "advance_with_slopes": slopes,
        }

    def cheapest(
        self, model: GreyBoxModel, data: Data, horizon: Horizon, tolerance: float
    ) -> tuple[GreyBoxModel, float]:
        """The first choice from the model's own on that is accurate enough, or else the best.

        Also returns its error: the share by which half the step changes V_N, or infinity if the
        model diverges. A model that needs no change is returned itself.
        """
        loss, best = model.loss(data, horizon), (model, math.inf)
        own = self.choices.index((model.method, model.substeps))
        for choice in self.choices[own:]:
            trial = model if choice == self.choices[own] else replace(model, **self.fields(choice))
            states = loss.initial_states(trial)
            value = finer = loss.value(trial, states)
            if math.isfinite(value) and trial.method != "discrete":
                finer = loss.value(
                    replace(trial, substeps=min(2 * trial.substeps, MOST_SUBSTEPS)), states
                )
            error = abs(value - finer) / (min(value, finer) + _EXACT)
            if error < best[1]:
                best = trial, error
            if error <= tolerance:
                break
        return best
