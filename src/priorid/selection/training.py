"""How a candidate becomes a model, and how much work that counts as.

Work is counted, not timed, so that a search ends at the same place on any machine. Its unit is
about a second on one core of a recent processor.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from priorid.data import Channels, Data
from priorid.errors import DivergenceError
from priorid.pem import ParametricModel, Prior, fitting
from priorid.pem.annealing import anneal
from priorid.pem.search_space import Candidate, Horizons
from priorid.validation.excerpts import excerpt

_STAGE = 10  # Iterations between changes of the ridge.
_LAST = 2
# What these cost, in iterations.
_WARM_START, _OBSERVER, _OWN_FIT = 8, 15, 400
_WITH_PRIORS = 3  # How much more an iteration costs.
_STARTING_ROWS = 10_000
_VALUES_PER_PARAMETER, _MIDDLING_SIZE = 30, 60


class Trained(NamedTuple):
    """A model without intervals, and the work that it took."""

    model: ParametricModel
    work: float


@dataclass(frozen=True)
class Trainer:
    """Fits in ``stages`` to about ``rows`` samples, or with fewer steps if ``limit`` is less."""

    channels: Channels
    priors: tuple[Prior, ...] = ()
    rows: float = math.inf
    limit: float = math.inf
    stages: int = 2

    def fresh(self, candidate: Candidate, data: Data, base: ParametricModel | None) -> Trained:
        """A fit from the structure's own start, which may grow from the fit ``base``."""
        structure, horizons = candidate.structure, candidate.horizons
        if not horizons:
            model = structure.fit(data := self._excerpt(data), self.priors).bare()
            return Trained(model, _OWN_FIT * iteration(model, len(data)))
        start = structure.search_start(self._excerpt(data), self.channels, horizons[0], base)
        model, work = self._descended(candidate, start, data, horizons)
        cost = _WARM_START if type(base) is type(start) else structure.start_cost
        rows = min(len(data), self.rows, _STARTING_ROWS)
        return Trained(model, work + min(cost * iteration(start, rows), self.limit))

    def further(self, candidate: Candidate, model: ParametricModel, data: Data) -> Trained:
        """More iterations from ``model``, on the same data or on other."""
        if candidate.horizons:
            return self._descended(candidate, model, data, candidate.horizons[-1:])
        return Trained(model.refitted(data).bare(), _STAGE * iteration(model, len(data)))

    def usual_work(self, data: Data) -> float:
        """That of a fit of middling size, which is what one that fails counts as."""
        step = _iteration(_MIDDLING_SIZE, len(data.outputs), min(len(data), self.rows))
        return min((self.stages + 1) * _STAGE * step, self.limit)

    def _excerpt(self, data: Data, size: int = 0) -> Data:
        rows = max(self.rows, _VALUES_PER_PARAMETER * size / len(data.outputs))
        return excerpt(data, int(min(rows, len(data))))

    def _descended(
        self, candidate: Candidate, model: Any, data: Data, horizons: Horizons
    ) -> Trained:
        # A regression costs too little to be worth cutting short.
        if horizons != (1,) or model.has_hidden_state:
            data = self._excerpt(data, model.theta.size)
        cost = iteration(model, len(data)) * (_WITH_PRIORS if self.priors else 1)
        steps = int(min(self.limit / cost / (self.stages + len(horizons) - 1), _STAGE))
        iterations, shrinkage = 0, candidate.shrinkage
        for number, horizon in enumerate(horizons, 1):
            model = model.for_horizon(horizon)
            if number > 1:
                _require_a_fair_run(model, data)
            stages = [steps] * (self.stages if number == len(horizons) else 1)
            model, report = anneal(model, data, self.priors, horizon, shrinkage, stages)
            iterations += report.iterations
        model = fitting.fit(model, data, report.priors, horizon, min(_LAST, steps + 1), warm=True)
        work = (iterations + _LAST) * cost
        if model.has_hidden_state:
            work += min(_OBSERVER * iteration(model, min(len(data), _STARTING_ROWS)), self.limit)
        return Trained(replace(model.bare(), report=model.report.after(iterations)), work)


def iteration(model: ParametricModel, rows: float) -> float:
    """The work of one step of the optimiser: bookkeeping, passes over the rows, and solves."""
    return _iteration(model.theta.size, len(model.outputs), rows)


def _iteration(size: int, outputs: int, rows: float) -> float:
    row = 4e-7 + 7e-9 * size + 2.5e-11 * outputs * size**2
    return 1.1e-3 + rows * row + 4e-10 * size**3


def _require_a_fair_run(model: ParametricModel, data: Data) -> None:
    """Mending a run that is worse than the mean takes many fits to shorter runs."""
    loss = model.loss(data, "simulation")
    if not loss.value(model, loss.initial_states(model)) < len(model.outputs):
        raise DivergenceError("Its fit to one-step errors runs away in a free run.")
