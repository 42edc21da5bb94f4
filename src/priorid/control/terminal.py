"""The cost of all that follows the horizon: that of the optimal linear controller from there on.

The model is linearised at the end of the plan, and written for changes, so that no steady state
need be found. With z = (change of the state, errors of the outputs, errors of the inputs)::

    z(t+1) = F z(t) + G move(t),    F = [[A, 0, 0], [C, I, 0], [0, 0, I]],    G = [B; D; I]

The cost to go is z'Pz, where P solves the Riccati equation. While no bound is active, MPC is then
that linear controller whatever its horizon, and so is stable (Rawlings, Mayne and Diehl, Model
Predictive Control, chapter 2). For a nonlinear model the equation is iterated once a sample, as a
Kalman filter's is, so P follows the operating point.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import Frame, inner, kernel, unpack
from priorid.control.probing import ModelProperties
from priorid.control.settings import Settings
from priorid.control.vectors import add_multiple, add_outer, counts, dot, transform
from priorid.model.machine import copy

# Errors that no input can remove would cost without end, so the far future is discounted.
DISCOUNT = 1 - 1e-4
_LEAST_MOVE_WEIGHT = 1e-6  # With none, the iteration may settle on inverting the plant.
_ROUNDS, _ITERATIONS_PER_ROUND, _TOLERANCE = 400, 50, 1e-10
_QUICK_ROUNDS = 10
# A plan need not end at rest, where one Jacobian may have the wrong gain, so they are averaged.
FOLLOWING = 0.1
EXPLODED = 1e10


class Terminal(NamedTuple):
    """The Riccati iteration. The errors of the inputs are in z only if some input has a target."""

    manipulated: Indices
    outputs: int
    stage_weights: Vector  # (z,)
    move_weights: Vector
    last_input_is_held: int  # Then the move at the horizon's last stage belongs to this cost.
    is_linear: int
    jacobian: Matrix  # Of the model's step, at the end of the plan.
    transposed: Matrix  # F'
    pushes: Matrix  # G'
    first: Matrix  # P in the middle of the training data.
    cost_to_go: Matrix  # P
    weights: Matrix  # What a plan pays for the z that it ends on.
    product: Matrix
    column: Vector

    @classmethod
    def of(
        cls, settings: Settings, properties: ModelProperties, manipulated: Indices, first_move: int
    ) -> "Terminal":
        """The cost to go of the linearisation in ``properties``."""
        states = len(properties.jacobian) - settings.error_weights.size
        targeted = settings.target_weights if settings.target_weights.any() else np.empty(0)
        stage_weights = np.concatenate([np.zeros(states), settings.error_weights, targeted])
        size, least = (
            stage_weights.size,
            _LEAST_MOVE_WEIGHT / properties.scale[states + manipulated] ** 2,
        )
        first, cost_to_go, weights, product = np.zeros((4, size, size))
        terminal = cls(
            manipulated,
            settings.error_weights.size,
            stage_weights,
            np.maximum(settings.move_weights, least),
            1 - first_move,
            int(properties.is_linear),
            properties.jacobian.copy(),
            np.eye(size),
            np.eye(manipulated.size, size, len(properties.jacobian)),
            first,
            cost_to_go,
            weights,
            product,
            np.zeros(size),
        )
        terminal._solve(_ROUNDS)
        terminal.first[:] = terminal.cost_to_go
        return terminal

    def _solve(self, rounds: int) -> None:
        frame, errors = Frame(self), self.cost_to_go.diagonal()[len(self.jacobian) - self.outputs :]
        for _ in range(rounds):
            before = errors.copy()
            iterate(frame.address, _ITERATIONS_PER_ROUND, DISCOUNT, 1)
            if not np.isfinite(self.cost_to_go).all():  # An unstable mode is out of reach.
                self.cost_to_go[:] = self.weights[:] = 0.0
            if not errors.any() or (np.abs(errors - before) <= _TOLERANCE * errors).all():
                break

    def restart(self, jacobian: Matrix) -> None:
        """Forget where the plans have been, and begin at the point that has this Jacobian."""
        if not self.is_linear:
            self.jacobian[:], self.cost_to_go[:] = jacobian, self.first
            self._solve(_QUICK_ROUNDS)

    def growth(self, horizon: int, moves: int) -> float:
        """The largest pole of the linear loop, if plans hold their input after ``moves`` rows."""
        own = deepcopy(self)
        frame, (f, g) = Frame(own), (self.transposed.T, self.pushes.T)
        iterate(frame.address, self.last_input_is_held, 1.0, 1)
        iterate(frame.address, horizon - moves, 1.0, 0)
        iterate(frame.address, moves - 1, 1.0, 1)
        weighted = g.T @ (own.cost_to_go + np.diag(self.stage_weights))
        try:
            gain = np.linalg.solve(np.diag(self.move_weights) + weighted @ g, weighted @ f)
            return float(np.abs(np.linalg.eigvals(f - g @ gain)).max())
        except np.linalg.LinAlgError:
            return np.inf

    def stable_moves(self, horizon: int, moves: int) -> int:
        """``moves``, doubled as often as the linear loop needs to be stable."""
        if moves < horizon:
            # Errors that have no weight stay where they are, with poles at 1.
            allowed = max(self.growth(horizon, horizon), 1.0) + 1e-6
            while moves < horizon and self.growth(horizon, moves) > allowed:
                moves = min(2 * moves, horizon)
        return moves


@inner
def _linearise(terminal: Terminal, share: float) -> None:
    """Move F and G by this ``share`` of the way to those of ``jacobian``."""
    jacobian, joint = terminal.jacobian, terminal.jacobian.shape[0]
    states = joint - terminal.outputs
    for i in range(joint):
        for k in range(states):
            slope = jacobian[i, k] if counts(jacobian[i, k]) else 0.0
            terminal.transposed[k, i] = (1 - share) * terminal.transposed[k, i] + share * slope
        for k in range(terminal.manipulated.size):
            slope = jacobian[i, states + terminal.manipulated[k]]
            slope = slope if counts(slope) else 0.0
            terminal.pushes[k, i] = (1 - share) * terminal.pushes[k, i] + share * slope


@inner
def _keep_weights(terminal: Terminal) -> None:
    for i in range(terminal.column.size):
        copy(terminal.cost_to_go[i], terminal.weights[i])
        terminal.weights[i, i] -= terminal.stage_weights[i]


@inner
def _step_back(terminal: Terminal, discount: float, may_move: int) -> None:
    """With W = Q + discount P, set P to F' (W - W G (R + G'WG)^-1 G'W) F, an input at a time."""
    cost, column, size = terminal.cost_to_go, terminal.column, terminal.column.size
    for i in range(size):
        add_multiple(cost[i], discount - 1.0, cost[i], size)
        cost[i, i] += terminal.stage_weights[i]
    if not terminal.last_input_is_held:
        _keep_weights(terminal)
    for k in range(terminal.move_weights.size if may_move else 0):
        for i in range(size):
            column[i] = dot(cost[i], terminal.pushes[k], size)
        curvature = max(dot(column, terminal.pushes[k], size), 0.0) + terminal.move_weights[k]
        add_outer(cost, -1.0 / curvature, column)
    if terminal.last_input_is_held:
        _keep_weights(terminal)
    transform(cost, terminal.transposed, terminal.product, column)


@inner
def follow_plan(terminal: Terminal) -> None:
    """One iteration about ``jacobian``. It starts again if the model was out of reach there."""
    if terminal.is_linear:
        return
    _linearise(terminal, FOLLOWING)
    now, usual = 0.0, 0.0
    for i in range(terminal.column.size):
        now, usual = now + abs(terminal.cost_to_go[i, i]), usual + terminal.first[i, i]
    if not now <= EXPLODED * usual:
        for i in range(terminal.column.size):
            copy(terminal.first[i], terminal.cost_to_go[i])
    may_move: Any = np.int64(1)  # For a literal, Numba would compile the callee twice.
    _step_back(terminal, DISCOUNT, may_move)


@kernel
def iterate(frame: int, count: int, discount: float, may_move: int) -> None:
    """Put ``count`` more samples before the cost to go."""
    terminal = unpack(frame, Terminal)
    _linearise(terminal, 1.0)
    for _ in range(count):
        _step_back(terminal, discount, may_move)
