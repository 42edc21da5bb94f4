"""The one optimiser: Levenberg-Marquardt that never leaves the feasible set.

It solves Johansen's problem (section 2)::

    min  V_N(theta) + sum_i gamma_i Omega_i(theta)    s.t.  G(theta) = 0,  K(theta) <= 0

Each step is a quadratic program on the Gauss-Newton model and the linearised constraints. The
result is moved back onto the true constraints, which costs little beside a pass over the data,
and is kept if the cost fell. So a fit that is stopped early still meets its constraints. Where
all is linear in theta, the first step is the answer.

The damping follows Nielsen's rule (Damping parameter in Marquardt's method, 1999). The cost of a
network has long, curved valleys. So a step that gains much less than predicted gets a second-order
correction: it is solved again with the actual errors in place of their linearisation. That acts as
geodesic acceleration does (Transtrum and Sethna, 2012), and costs a run without sensitivities.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.errors import ConvergenceError, DivergenceError
from priorid.pem.feasibility import Constraints, Feasible
from priorid.pem.losses.base import Errors, Expansion, Loss
from priorid.pem.parametrised import P
from priorid.pem.priors.base import Penalty
from priorid.pem.qp import Rows, constrained_step
from priorid.pem.quadratic import Metric, Quadratic

_RESTORING_STEPS = 12
_MAX_REJECTIONS = 30
_MOST_CORRECTIONS, _GOOD_GAIN_RATIO = 3, 0.8
_NEGLIGIBLE_COST, _NEGLIGIBLE_SHARE = 1e-28, 1e-10
# One parameter fitted to noise lowers the cost by 1/N of itself. A few steps in a row that each
# gain only this share of that end the fit. N counts up to a limit, or a long record would take
# ever more steps for gains that nobody can see.
_INSIGNIFICANT, _PATIENCE, _COUNTED_ROWS = 1e-2, 3, 1_000
# From a start near the optimum the damping is this much lighter, and a step that would gain this
# share of 1/N is not taken: it would move no parameter by more than 3% of its standard error.
_NEAR = 1e-3


@dataclass(frozen=True)
class Problem:
    """What is minimised, all but the weights of the penalties."""

    loss: Loss
    penalties: Sequence[Penalty]
    constraints: Constraints
    starts_near: bool = False
    """Whether the first model is a consistent estimate, from which Gauss-Newton steps hold."""

    @property
    def is_quadratic(self) -> bool:
        """Whether the Gauss-Newton model of the cost is exact."""
        return self.loss.is_quadratic and all(term.is_quadratic for term in self.penalties)


@dataclass(frozen=True)
class Local:
    """A problem as it looks from one model: everything that a step or a criterion needs."""

    loss: Expansion
    penalties: Sequence[Quadratic]
    rows: Rows

    def cost(self, weights: Vector) -> Quadratic:
        """V_N + sum_i gamma_i Omega_i."""
        total = self.loss.total
        for penalty, weight in zip(self.penalties, weights, strict=True):
            total = total.plus(penalty, weight)
        return total


@dataclass(frozen=True)
class Solution(Generic[P]):
    """Where the optimiser stopped. ``states`` are the initial states of the loss's segments."""

    model: P
    states: Matrix
    weights: Vector
    local: Local
    iterations: int
    converged: bool


def minimise(
    problem: Problem, weights: Vector, model: P, states: Matrix, max_iterations: int
) -> Solution[P]:
    """Descend from ``model``, which need not meet the constraints."""
    descent = _Descent(problem, weights, model, states)
    iterations, converged = 0, False
    while iterations < max_iterations and not converged:
        progress.report("Fitting", iterations, max_iterations)
        converged = not descent.advance()
        iterations += not converged
    progress.report("Fitting", max_iterations, max_iterations)
    if descent.states_are_damped:
        descent.move_to(descent.point, descent.states, damping=0.0)
    return Solution(
        descent.point.model, descent.states, weights, descent.local, iterations, converged
    )


@dataclass(frozen=True)
class _Trial(Generic[P]):
    """Where a step leads."""

    point: Feasible[P]
    states: Matrix
    errors: Errors
    cost: float


class _Descent(Generic[P]):
    """The current iterate and damping."""

    def __init__(self, problem: Problem, weights: Vector, model: P, states: Matrix) -> None:
        self._problem, self._weights = problem, weights
        self._idle_steps = 0
        self._last_metric: tuple[Quadratic, float, Metric] | None = None
        start = Feasible(model, Rows.joined([], model.theta.size))
        self._damping = 0.0 if problem.loss.is_quadratic else min(self._at(start, states).cost, 1.0)
        self._negligible = _NEGLIGIBLE_SHARE
        if problem.starts_near:
            self._damping, self._negligible = _NEAR * self._damping, _NEAR / problem.loss.rows
        self.move_to(start, states, self._damping)

        constraints, metric = problem.constraints, self._metric()
        if problem.is_quadratic and (rows := constraints.linear().rows(model)):
            step = constrained_step(metric, self._cost.gradient, rows)
            model = model.with_theta(model.theta + step.move) if step else model
        if problem.is_quadratic or constraints.terms:
            self.move_to(constraints.enter(model, metric), states, self._damping)

    @property
    def states_are_damped(self) -> bool:
        return self.local.loss.states is not None and self._damping > 0

    def move_to(self, point: Feasible[P], states: Matrix, damping: float) -> None:
        """Make this the current iterate."""
        loss = self._problem.loss.expand(point.model, states, damping)
        penalties = [term.quadratic(point.model) for term in self._problem.penalties]
        self.point, self.states, self.local = point, states, Local(loss, penalties, point.rows)
        self._cost = self.local.cost(self._weights)

    def advance(self) -> bool:
        """Take one step that lowers the cost. False if it is not worth taking another."""
        cost, hidden = self._cost, self.local.loss.states
        value = cost.value + (hidden.gain if hidden else 0.0)
        for rejections in range(_MAX_REJECTIONS):
            metric = self._metric()
            if (step := constrained_step(metric, cost.gradient, self.point.rows)) is None:
                self._damping = max(10 * self._damping, 1e-12)
                continue
            move = step.move
            predicted = value - cost.at(move)
            curvature = float(move @ cost.hessian @ move / (move @ move)) if move.any() else np.inf
            is_damped = self._damping > curvature and not rejections
            if predicted <= _NEGLIGIBLE_COST + (0.0 if is_damped else self._negligible * value):
                return False

            states = self.states + 0.5**rejections * hidden.own_move if hidden else self.states
            if trial := self._second_order_corrected(
                move, states, value - _GOOD_GAIN_RATIO * predicted
            ):
                gain = value - trial.cost
                if gain > 1e-4 * predicted and self._accept(trial, gain / predicted):
                    if gain * min(self._problem.loss.rows, _COUNTED_ROWS) > _INSIGNIFICANT * value:
                        self._idle_steps = 0
                    elif not is_damped:
                        self._idle_steps += 1
                    return self._idle_steps < _PATIENCE
            # A damping as large as the curvature along the step halves it.
            self._damping = max(3 * self._damping, curvature if self._damping == 0 else 0.0, 1e-16)
            self._damping = min(self._damping * 2**rejections, 1e30)
        return False

    def _second_order_corrected(
        self, move: Vector, states: Matrix, target: float
    ) -> _Trial[P] | None:
        """The end of ``move``, corrected while its cost falls and is above ``target``."""
        loss, theta = self.local.loss, self.point.model.theta
        trial = self._moved(move, states)
        for _ in range(_MOST_CORRECTIONS):
            if not trial or not target < trial.cost < np.inf:
                break
            if not (found := loss.regressed(trial.errors.residuals)):
                break
            move = trial.point.model.theta - theta
            gradient = self._cost.gradient + found[0] - loss.total.shifted(move).gradient
            if (step := constrained_step(self._metric(), gradient, self.point.rows)) is None:
                break
            states = states + found[1]
            if not (corrected := self._moved(step.move, states)) or not corrected.cost < trial.cost:
                break
            trial = corrected
        return trial

    def _moved(self, move: Vector, states: Matrix) -> _Trial[P] | None:
        """The feasible point nearest the end of ``move``. Hidden ``states`` follow it."""
        model, hidden = self.point.model, self.local.loss.states
        moved = model.with_theta(model.theta + move)
        point = self._problem.constraints.restore(moved, self._metric(), _RESTORING_STEPS)
        if point and hidden:
            states = states + hidden.response @ (point.model.theta - model.theta)
        return self._at(point, states) if point else None

    def _at(self, point: Feasible[P], states: Matrix) -> _Trial[P]:
        try:
            penalties = [term.quadratic(point.model).value for term in self._problem.penalties]
        except (ConvergenceError, DivergenceError, np.linalg.LinAlgError):
            return _Trial(point, states, Errors(np.inf), np.inf)
        errors = self._problem.loss.errors(point.model, states)
        return _Trial(point, states, errors, errors.value + float(self._weights @ penalties))

    def _accept(self, trial: _Trial[P], gain_ratio: float) -> bool:
        """Move there and adapt the damping by Nielsen's rule, unless the run there is chaotic."""
        if not self._problem.loss.admits(trial.point.model, trial.states, trial.errors.value):
            return False
        damping = self._damping * max(0.2, 1 - (2 * min(gain_ratio, 1.0) - 1) ** 3)
        try:
            self.move_to(trial.point, trial.states, damping)
        except DivergenceError:  # The run is finite, and its sensitivities are not.
            return False
        self._damping = damping
        return True

    def _metric(self) -> Metric:
        """That of the damped Hessian, which is factorised only when it has changed."""
        cost, damping, last = self._cost, self._damping, self._last_metric
        is_same = last and last[1] == damping and (last[0] is cost or self._problem.is_quadratic)
        if not (last and is_same):
            hessian = cost.hessian.copy()
            hessian.flat[:: len(hessian) + 1] += damping
            last = self._last_metric = cost, damping, Metric(hessian)
        return last[2]
