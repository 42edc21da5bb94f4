"""The prediction-error fit of one plant under one disturbance model, loss and start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import lgamma, log, pi
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.data.step_tests import is_step_test
from priorid.errors import DivergenceError
from priorid.pem import descent
from priorid.pem.disturbance import starting
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.disturbance.innovations import Innovations, stretches_for
from priorid.pem.disturbance.noise import Disturbance, Noise
from priorid.pem.estimable import Estimable
from priorid.pem.feasibility import Constraints
from priorid.pem.losses.base import Horizon
from priorid.pem.optimiser import Problem, Solution, minimise
from priorid.pem.options import StartOption
from priorid.pem.priors.base import Constraint, Penalty, Prior
from priorid.pem.qp import row_space
from priorid.pem.report import FitReport, Method
from priorid.pem.weights import first_weights, minimise_with_open_weights
from priorid.validation.residuals import Dependence, dependence

EXACT = 1e-12
"""Smaller scaled variances are the optimiser's tolerance, and must not decide anything."""
_FREEDOM = 4.0  # Of Student's t.
_T_CONSTANT = log(_FREEDOM * pi) + 2 * lgamma(_FREEDOM / 2) - 2 * lgamma((_FREEDOM + 1) / 2)
_SCALE_ROUNDS = 2
_UNIDENTIFIED = 1e-9  # A curvature this far below the others is rounding.


@dataclass(frozen=True)
class Estimate:
    """Where a fit ended."""

    problem: Problem
    terms: Sequence[Penalty | Constraint]
    priors: tuple[Prior, ...]
    solution: Solution[Disturbed]
    start: StartOption
    is_robust: bool

    @property
    def model(self) -> Disturbed:
        return self.solution.model

    @property
    def noise(self) -> Noise | None:
        """The disturbance model's structure, unless that is white."""
        return None if self.model.acting.is_white else self.model.acting.noise

    @property
    def horizon(self) -> Horizon:
        return "simulation" if self.model.acting.noise == Noise(at="output") else 1

    @cached_property
    def runs(self) -> list[Matrix]:
        """The scaled errors of each stretch."""
        loss: Any = self.problem.loss
        return loss.residuals(self.model, self.solution.states)

    @property
    def residuals(self) -> Matrix:
        return np.concatenate(self.runs)

    @cached_property
    def report(self) -> FitReport:
        rows = self.problem.loss.rows
        return FitReport.of(self.solution, rows, self.horizon, self.priors, self.terms)

    @cached_property
    def deviance(self) -> float:
        """-2 log likelihood, of errors in standard deviations of the outputs."""
        return deviance(self.residuals, self.is_robust)

    @cached_property
    def freedom(self) -> float:
        """The degrees of freedom, with those of the initial states and the loss."""
        local = self.solution.local
        hessian, cost = local.loss.total.hessian, local.cost(self.solution.weights).hessian
        floor = _UNIDENTIFIED * (np.diag(cost) + np.diag(cost).mean()) + 1e-300
        own = np.trace(np.linalg.solve(cost + np.diag(floor), hessian))
        states = local.loss.states.freedom.sum() if local.loss.states else 0.0
        own -= len(row_space(local.rows.jacobian[local.rows.equal]))
        return float(own + states + 2 * self.is_robust)

    @cached_property
    def dependence(self) -> Dependence:
        """How far the errors still depend on the inputs."""
        loss = cast(Innovations, self.problem.loss)
        plant = self.model.plant
        first = np.unique(plant.taps()[:, 0], return_index=True)[1]  # One tap of each input.
        is_present = plant.taps()[first, 1] == 0  # Under feedback, u(t) holds the error itself.
        parts = []
        for part in map(plant.aligned, loss.stretches):
            u = part.u[:, first]
            parts.append(Data(np.where(is_present, np.vstack([u[:1], u[:-1]]), u), part.y))
        limit = robust_scale(self.residuals) * 2 if self.is_robust else np.inf
        return dependence(parts, [np.clip(run, -limit, limit) for run in self.runs])

    @cached_property
    def plant_poles(self) -> NDArray[np.complex128]:
        """Those of the plant behind its dead times, near its first state."""
        core, loss = self.model.plant.undelayed, cast(Innovations, self.problem.loss)
        state = np.zeros(core.state_size)
        state[core.hidden_states] = loss.guessed_states[0, : core.hidden_states.size]
        return core.linearize(state=state).poles

    @property
    def relative_weights(self) -> Vector:
        """The penalties' weights over V_N, at which they suit a loss of another size."""
        return self.solution.weights / (self.solution.local.loss.total.value + EXACT)

    @property
    def bic(self) -> float:
        return self.deviance + self.freedom * log(self.problem.loss.rows)

    def plant(self, chosen: tuple[str, ...]) -> Any:
        """The plant, with its disturbance model and report."""
        loss: Any = self.problem.loss
        std = np.sqrt(self.solution.local.loss.errors(0 * self.model.theta))
        method = Method(
            self.noise,
            "robust" if self.is_robust else "squared",
            "steady" if loss.is_steady else "free",
            chosen,
        )
        return replace(
            self.model.plant,
            disturbance=replace(self.model.acting, std=std) if self.noise else None,
            report=self.report.with_method(method),
        )


class Estimator:
    """Fits to ``data`` under these priors. ``weights`` replace those of the penalties.

    If ``data`` is an excerpt, the predictors must be stable over runs of ``longest`` rows.
    """

    def __init__(
        self,
        data: Data,
        priors: tuple[Prior, ...],
        weights: Vector | None = None,
        longest: int = 0,
        starts_near: bool = False,
    ) -> None:
        self._longest, self._starts_near = longest, starts_near
        self.data, self._priors, self._weights = data, priors, weights
        self._stretches: list[Data] = []

    def loss(
        self, model: Disturbed, start: StartOption, loss_scale: Vector | None = None
    ) -> Innovations:
        """With ``start="auto"``, only step tests begin at rest."""
        if not self._stretches:
            self._stretches = stretches_for(model.plant, self.data)
            self._step_tests = [*map(is_step_test, self._stretches)]
        steady = [start == "steady" or (start == "auto" and test) for test in self._step_tests]
        return Innovations(model, self._stretches, steady, loss_scale, self._longest)

    def posed(
        self, model: Disturbed, start: StartOption, loss_scale: Vector | None = None
    ) -> tuple[Problem, list[Penalty | Constraint]]:
        """The problem, and what each of the priors became in it."""
        penalties, constraints, terms = descent.bound(
            model.plant, self.data, self._priors, self._weights
        )
        problem = Problem(
            self.loss(model, start, loss_scale),
            [term.for_plant_of(model) for term in penalties],
            Constraints([term.for_plant_of(model) for term in constraints.terms]),
            self._starts_near,
        )
        return problem, terms

    def fit(
        self,
        model: Disturbed,
        start: StartOption,
        steps: int,
        loss_scale: Vector | None = None,
        *,
        relative_weights: Vector | None = None,
        near: Estimate | None = None,
    ) -> Estimate:
        """Descend from ``model``, and from the states of an estimate ``near`` it if they suit it.

        Open weights are chosen, or else are ``relative_weights`` times V_N.
        """
        problem, terms = self.posed(model, start, loss_scale)
        loss = cast(Innovations, problem.loss)
        states = loss.guessed_states
        if near and states.size:
            same = near.model.acting.noise == model.acting.noise
            known = states.shape[1] - (0 if same else model.acting.size)
            carried = states.copy()
            carried[:, :known] = near.solution.states[:, :known]
            states = min(carried, states, key=partial(loss.value, model))
        states = loss.settled(model, states) if states.size else states
        if relative_weights is None:
            solution = minimise_with_open_weights(problem, model, states, steps, self._guess(model))
        else:
            value = min(problem.loss.value(model, states), len(model.outputs))
            is_open = [term.weight is None for term in problem.penalties]
            weights = np.where(
                is_open, value * relative_weights, first_weights(problem, model, states)
            )
            with progress.listening(None):
                solution = minimise(problem, weights, model, states, steps)
        return Estimate(problem, terms, self._priors, solution, start, loss_scale is not None)

    def robust(self, found: Estimate, steps: int, **weights: Any) -> Estimate:
        """``found`` under the robust loss, whose scale is estimated from the errors."""
        for _ in range(_SCALE_ROUNDS):
            found = self.fit(
                found.model,
                found.start,
                steps,
                robust_scale(found.residuals),
                near=found,
                **weights,
            )
        return found

    def first_model(self, plant: Estimable, noise: Noise, start: StartOption) -> Disturbed:
        """``plant`` under a first disturbance model of this structure."""
        outputs = len(plant.outputs)
        alone = Disturbed.of(
            plant, Disturbance.white(outputs, noise.at if noise.at == "equation" else "output")
        )
        loss = self.loss(alone, start)
        if noise.at != "input":
            residuals = np.concatenate(loss.residuals(alone, loss.initial_states(alone)))
            return Disturbed.of(plant, starting.from_residuals(noise, residuals))

        def typical_error(model: Disturbed) -> float:
            own = self.loss(model, "free")
            try:
                return float(
                    np.nanmedian(np.concatenate(own.residuals(model, own.guessed_states)) ** 2)
                )
            except DivergenceError:
                return np.inf

        loads = starting.loads(noise, plant.undelayed, loss.guessed_states[0])
        if not (models := [Disturbed.of(plant, load) for load in loads]):
            raise DivergenceError("The first model has no Kalman filter, so it cannot be fitted.")
        return min(models, key=typical_error)

    def _guess(self, model: Disturbed) -> Vector | None:
        report = model.plant.report
        return report.weights if report and report.weights.size else None


def robust_scale(residuals: Matrix) -> Vector:
    """For each output, the scale at which the robust loss is the likelihood of Student's t."""
    return np.sqrt([_FREEDOM * _t_variance(e[~np.isnan(e)] ** 2) for e in residuals.T])


def deviance(residuals: Matrix, is_robust: bool) -> float:
    """-2 log likelihood of independent errors, Gaussian or of Student's t, at their best scale."""
    total = 0.0
    for squares in (e[~np.isnan(e)] ** 2 for e in residuals.T if not np.isnan(e).all()):
        if is_robust:
            variance = _t_variance(squares)
            total += (_FREEDOM + 1) * np.log1p(squares / (_FREEDOM * variance)).sum()
            total += squares.size * (log(variance) + _T_CONSTANT)
        else:
            total += squares.size * (log(2 * pi * (squares.mean() + EXACT)) + 1)
    return float(total)


def _t_variance(squares: Vector) -> float:
    """The square of the scale that is most likely, by expectation-maximisation."""
    variance = float(np.median(squares)) + EXACT if squares.size else 1.0
    for _ in range(8 * bool(squares.size)):
        variance = (
            float(np.mean(squares * (_FREEDOM + 1) / (_FREEDOM + squares / variance))) + EXACT
        )
    return variance


def model_of(plant: Estimable, horizon: Horizon) -> Disturbed:
    """``plant`` under its own disturbance model, or else under white errors at ``horizon``."""
    white = Disturbance.white(len(plant.outputs), "equation" if horizon == 1 else "output")
    return Disturbed.of(plant, plant.disturbance or white)
