"""The Gauss-Newton model of the cost about a plan, as a QP in the plan's scaled change.

Its rows are those of the input bounds, the rate bounds and the soft output bounds, in that order.
A channel with no bound on either side has no rows.
"""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import inlined, inner
from priorid.control.prediction import Prediction, move_of, residual, samples_of
from priorid.control.qp import Qp
from priorid.control.settings import Settings
from priorid.control.terminal import Terminal
from priorid.control.vectors import add_multiple, counts, dot
from priorid.model.machine import copy

# Keeps the Hessian definite with no move weight, where the last moves may act on nothing.
DAMPING = 1e-9


class Subproblem(NamedTuple):
    """The QP, and the channels that have each kind of bound."""

    qp: Qp
    bounded_u: Indices
    bounded_du: Indices
    bounded_y: Indices
    y_std: Vector
    end_slopes: Matrix  # (z, variables): those of the z of the terminal cost
    weighted_slopes: Vector  # (variables,)

    @classmethod
    def of(
        cls, settings: Settings, future: Prediction, y_std: Vector, u: Indices, y: Indices
    ) -> "Subproblem":
        """Lay out the rows, for bounds on the channels ``u`` and ``y``."""
        du, horizon, moves = settings.du.channels, len(future.setpoints), len(future.u_limits.low)
        inputs = np.eye(settings.move_weights.size)
        levels, changes = np.eye(moves), np.eye(moves) - np.eye(moves, k=-1)
        hard = np.vstack([np.kron(levels, inputs[u]), np.kron(changes, inputs[du])])
        soft = np.tile(1 / (settings.violation_weights * y_std**2)[y], horizon)
        rows = np.vstack([hard, np.zeros((soft.size, hard.shape[1]))])
        qp = Qp.of(rows, np.append(np.zeros(len(hard)), soft))
        end_slopes = np.zeros((future.end.size, qp.x.size))
        end_slopes[-len(inputs) :, -len(inputs) :] = np.diag(future.u_std)
        return cls(qp, u, du, y, y_std, end_slopes, np.zeros_like(qp.x))


@inner
def _pose_cost(qp: Qp, future: Prediction, settings: Settings, plan: Matrix) -> None:
    hessian, gradient, (moves, inputs) = qp.hessian, qp.gradient, plan.shape
    hessian.fill(0.0)
    gradient.fill(0.0)
    for stage in range(1, future.y.shape[0]):
        for j in range(future.y.shape[1]):
            value, weight = residual(future, settings, stage, j)
            slopes = future.slopes[stage, j]
            for i in range(slopes.size):
                if slopes[i] != 0.0:
                    gradient[i] += weight * slopes[i] * value
                    add_multiple(hessian[i], weight * slopes[i], slopes, i + 1)
    for row in range(moves):
        for k in range(inputs):
            i, std = row * inputs + k, future.u_std[k]
            weight = settings.move_weights[k] * std**2
            move_gradient = weight * move_of(future, plan, row, k) / std
            hessian[i, i] += weight + DAMPING
            gradient[i] += move_gradient
            samples, miss = samples_of(future, plan, row), plan[row, k] - settings.targets[k]
            hessian[i, i] += samples * settings.target_weights[k] * std**2
            gradient[i] += (
                samples * (settings.target_weights[k] * miss + settings.prices[k] / 2) * std
            )
            if row:
                hessian[i - inputs, i - inputs] += weight
                hessian[i, i - inputs] -= weight
                gradient[i - inputs] -= move_gradient


@inner
def _pose_terminal(problem: Subproblem, future: Prediction, weights: Matrix) -> None:
    qp, slopes, weighted_slopes, size = (
        problem.qp,
        problem.end_slopes,
        problem.weighted_slopes,
        weights.shape[0],
    )
    states, horizon = future.state.size, future.setpoints.shape[0]
    before, after = future.state_slopes[horizon % 2], future.state_slopes[1 - horizon % 2]
    for i in range(states):
        for v in range(weighted_slopes.size):
            slopes[i, v] = after[i, v] - before[i, v]
    for j in range(future.setpoints.shape[1]):
        copy(future.slopes[horizon, j], slopes[states + j])
    for i in range(size):
        weighted_slopes.fill(0.0)
        for k in range(size):
            if counts(weights[i, k]):
                add_multiple(weighted_slopes, weights[i, k], slopes[k], weighted_slopes.size)
        add_multiple(
            qp.gradient, dot(weights[i], future.end, size), slopes[i], weighted_slopes.size
        )
        for v in range(weighted_slopes.size):
            if slopes[i, v] != 0.0:
                add_multiple(qp.hessian[v], slopes[i, v], weighted_slopes, v + 1)


@inlined
def _set_bounds(qp: Qp, row: int, low: float, high: float, value: float, std: float) -> int:
    qp.low[row], qp.high[row] = (low - value) / std, (high - value) / std
    return row + 1


@inner
def pose(
    problem: Subproblem, future: Prediction, settings: Settings, terminal: Terminal, plan: Matrix
) -> None:
    """Fill in the QP about ``plan``, which was the last to be predicted and costed."""
    qp, row, u, du, y = problem.qp, 0, future.u_limits, settings.du, future.y_limits
    _pose_cost(qp, future, settings, plan)
    _pose_terminal(problem, future, terminal.weights)
    for move in range(plan.shape[0]):
        for k in problem.bounded_u:
            row = _set_bounds(
                qp, row, u.low[move, k], u.high[move, k], plan[move, k], future.u_std[k]
            )
    for move in range(plan.shape[0]):
        for k in problem.bounded_du:
            change = move_of(future, plan, move, k)
            row = _set_bounds(qp, row, du.low[k], du.high[k], change, future.u_std[k])
            # A first move from outside the input bounds may have had to break the rate bound.
            qp.low[row - 1], qp.high[row - 1] = min(qp.low[row - 1], 0), max(qp.high[row - 1], 0)
    for stage in range(1, future.y.shape[0]):
        for j in problem.bounded_y:
            for i in range(qp.x.size):
                qp.rows[row, i] = future.slopes[stage, j, i] / problem.y_std[j]
            low, high = y.low[stage - 1, j], y.high[stage - 1, j]
            row = _set_bounds(qp, row, low, high, future.y[stage, j], problem.y_std[j])
