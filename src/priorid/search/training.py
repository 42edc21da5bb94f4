"""How a candidate becomes a model, and how much work that counts as."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from priorid.data import Data
from priorid.dwo import DWO
from priorid.dwo.tuning import search as tuning
from priorid.errors import SettingError
from priorid.families import (
    ARX,
    HammersteinWiener,
    NonlinearStateSpace,
    ProcessModel,
    StateSpace,
    WienerHammerstein,
)
from priorid.families.state_space.starting import widened
from priorid.model import Model
from priorid.pem import ParametricModel, Stable, fitting
from priorid.pem.annealing import anneal
from priorid.search import work
from priorid.search.arena import Arena
from priorid.search.candidates import Candidate, Path, with_more_units
from priorid.validation.excerpts import excerpt

# Iterations in each stage: at each horizon of a path, when training on, and in a refit.
_FRESH, _FURTHER, _REFIT = (10, 10), (15, 15), (8, 10)
_RICH_REFIT = (15, 15, 15)  # Most of a rich record is new to a fit.
_LAST, _STABILISING = 3, 8

# What finding a start and an observer costs, in iterations.
_WARM_SETUP = 8
_SETUP: dict[type, int] = {StateSpace: 45, NonlinearStateSpace: 40, ARX: 2}
# These families search long for their start, and have few parameters. So all folds share one.
_SHARED_SETUP: dict[type, int] = {
    ProcessModel: 300,
    HammersteinWiener: 600,
    WienerHammerstein: 1200,
}
# How much more an iteration costs under the user's priors, and with poles held on the circle.
_WITH_PRIORS, _WITH_HELD_POLES = 3, 10
_DWO_ROWS, _DWO_WORK = 3_000, 5e-3  # At most, and for each of them.


class Trained(NamedTuple):
    """A model without intervals."""

    model: Model
    last_gain: float = 0.0
    """The share of the training error that the last stage removed."""


class Trainer:
    """Fits one candidate to one set of data after another, and counts the work."""

    def __init__(self, arena: Arena, candidate: Candidate) -> None:
        self._arena, self._candidate = arena, candidate
        self._shared: Any = None
        self.work = 0.0

    def fresh(self, data: Data, seed: int) -> Trained:
        """A fit from a start of its own."""
        structure, path = self._candidate.structure, self._candidate.path
        if isinstance(structure, DWO):
            return self.refitted(self._tuned(structure), data)
        return self._descended(self._start(data, seed), data, path, _FRESH * (2 // len(path)))

    def further(self, model: Any, data: Data, seed: int) -> Trained:
        """More iterations from ``model``, with any units that the candidate has beyond it."""
        model = _widened(model, self._candidate, seed)
        self._charge(model, data, _WARM_SETUP)
        return self._descended(model, data, self._candidate.path[-1:], _FURTHER)

    def refitted(self, model: Model, data: Data) -> Trained:
        """``model``, moved on to other data. A rich record bears more units than its excerpts."""
        if isinstance(model, ParametricModel):
            if self._arena.is_rich:
                model = _widened(model, with_more_units(self._candidate), seed=0)
            return self._descended(
                model, data, self._candidate.path[-1:], refit_stages(self._arena)
            )
        return Trained(model.refitted(data).bare())

    def _start(self, data: Data, seed: int) -> ParametricModel:
        candidate, start, setup = self._candidate, self._shared, _WARM_SETUP
        if start is None:
            structure: Any = candidate.structure
            structure = replace(structure, seed=seed) if candidate.is_random else structure
            horizon = candidate.path[0] if isinstance(structure, StateSpace) else "simulation"
            start = structure.search_start(data, self._arena.channels, horizon, None)
            setup = (_SETUP | _SHARED_SETUP).get(candidate.family, setup)
            self._shared = start if candidate.family in _SHARED_SETUP else None
        self._charge(start, data, setup)
        return start

    def _tuned(self, settings: DWO) -> Model:
        """DWO's few settings are tuned once, which takes much longer than a fit."""
        if any(prior != Stable() for prior in self._arena.priors):
            raise SettingError("DWO takes no priors but Stable().")
        if self._shared is None:
            rows = excerpt(self._arena.whole.train, _DWO_ROWS)
            self.work += _DWO_WORK * len(rows) * math.sqrt(len(rows.outputs))
            self._shared = tuning.tuned(settings, rows)
        return self._shared

    def _descended(self, model: Any, data: Data, path: Path, stages: Sequence[int]) -> Trained:
        is_arx, priors, iterations = self._candidate.family is ARX, self._arena.priors, 0
        stages = stages[:1] if is_arx else stages  # Least squares has nothing to anneal.
        for horizon in path:
            model = model.for_horizon(horizon)
            model, course = anneal(model, data, priors, horizon, self._candidate.shrinkage, stages)
            iterations += course.iterations
        self._charge(model, data, (iterations + _LAST) * (_WITH_PRIORS if priors else 1))

        priors, limit = course.priors, _LAST
        if is_arx and np.abs(np.linalg.eigvals(model.linear_part().matrix)).max(initial=0.0) >= 1:
            priors, limit = (*priors, Stable()), _STABILISING
            self._charge(model, data, _WITH_HELD_POLES * limit)
        model = fitting.fit(model, data, priors, horizon, limit, warm=True)
        report = model.report.after(iterations)
        return Trained(replace(model.bare(), report=report), course.last_gain)

    def _charge(self, model: ParametricModel, data: Data, iterations: int) -> None:
        self.work += iterations * work.iteration(model, len(data))


def refit_stages(arena: Arena) -> Sequence[int]:
    """The iterations in each stage of a refit."""
    return _RICH_REFIT if arena.is_rich else _REFIT


def _widened(model: Any, candidate: Candidate, seed: int) -> Any:
    if isinstance(structure := candidate.structure, NonlinearStateSpace):
        return widened(model, structure.layout(model.channels), seed)
    return model
