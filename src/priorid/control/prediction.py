"""What a plan of inputs would do: its outputs, its cost, and their slopes.

Stage 0 is the sample that has just been measured, and stages 1 to ``horizon`` are those that
cost. The first move acts at stage 0, or at stage 1 if the model has direct feed-through. The last
move is held to the end.
"""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.compiled import DIVERGED, OK, call_step, inlined, inner
from priorid.control.limits import Limits
from priorid.control.observer import Observer
from priorid.control.settings import Settings
from priorid.control.terminal import Terminal
from priorid.control.vectors import add_multiple, counts, dot
from priorid.model.machine import copy


class Prediction(NamedTuple):
    """The future as the controller is told it, and memory for the model's answer to a plan."""

    manipulated: Indices  # Which inputs the plan moves.
    u_std: Vector  # Theirs.
    first_move: int  # The stage at which the first move acts.
    previous: Vector  # The manipulated inputs that are applied now.
    setpoints: Matrix  # (horizon, outputs)
    u_limits: Limits  # (moves, manipulated inputs)
    y_limits: Limits  # (horizon, outputs)
    u: Matrix  # (horizon + 1, inputs)
    y: Matrix  # (horizon + 1, outputs and then any error bounds)
    slopes: Tensor  # (horizon + 1, the same, variables): by each scaled entry of the plan
    state: Vector
    state_slopes: Tensor  # (2, state, variables): before and after a stage
    end: Vector  # The z of the terminal cost.

    @classmethod
    def of(
        cls,
        observer: Observer,
        manipulated: Indices,
        u_std: Vector,
        first_move: int,
        horizon: int,
        moves: int,
    ) -> "Prediction":
        """Memory for plans of ``moves`` rows."""
        size, variables = observer.state.size, moves * manipulated.size
        return cls(
            manipulated,
            u_std[manipulated],
            first_move,
            previous=np.zeros(manipulated.size),
            setpoints=np.zeros((horizon, observer.measured.size)),
            u_limits=Limits(*np.zeros((2, moves, manipulated.size))),
            y_limits=Limits(*np.zeros((2, horizon, observer.measured.size))),
            u=np.zeros((horizon + 1, observer.u.size)),
            y=np.zeros((horizon + 1, observer.y.size)),
            slopes=np.zeros((horizon + 1, observer.y.size, variables)),
            state=np.zeros(size),
            state_slopes=np.zeros((2, size, variables)),
            end=np.zeros(observer.bias.size + manipulated.size),
        )


@inner
def _chain(future: Prediction, jacobian: Matrix, stage: int, move: int) -> None:
    """Carry the slopes through one stage. Later moves have had no effect yet."""
    size, inputs = future.state.size, future.manipulated.size
    before, after = future.state_slopes[stage % 2], future.state_slopes[1 - stage % 2]
    for i in range(jacobian.shape[0]):
        row = after[i] if i < size else future.slopes[stage, i - size]
        row.fill(0.0)
        for k in range(size):
            if counts(jacobian[i, k]):
                add_multiple(row, jacobian[i, k], before[k], (move + 1) * inputs)
        for k in range(inputs):
            slope = jacobian[i, size + future.manipulated[k]]
            if counts(slope):
                row[move * inputs + k] += slope * future.u_std[k]


@inner
def predict(future: Prediction, observer: Observer, plan: Matrix, start: int) -> int:
    """Run the model under ``plan`` from the observer's state, which precedes stage ``start``."""
    state, size = future.state, future.state.size
    copy(observer.state, state)
    future.state_slopes.fill(0.0)
    for stage in range(start, future.u.shape[0]):
        move, y = min(stage - future.first_move, plan.shape[0] - 1), future.y[stage]
        for k in range(plan.shape[1]):
            value = plan[move, k] if move >= 0 else future.previous[k]
            future.u[stage, future.manipulated[k]] = value
        observer.steps.lateness[0] = stage / future.setpoints.shape[0]
        if stage == future.setpoints.shape[0]:
            copy(state, future.end[:size])
        status = call_step(observer.steps.quick, state, future.u[stage], y, observer.jacobian)
        if status != OK:
            return status
        add_multiple(state, 1.0, observer.bias if stage else observer.correction, size)
        for j in range(observer.measured.size):
            y[j] += observer.bias[size + j]
            if not np.isfinite(y[j]):
                return DIVERGED
        if move >= 0:
            _chain(future, observer.jacobian, stage, move)
    for i in range(size):
        change = state[i] - future.end[i]
        future.end[i] = change if counts(change) else 0.0
    return OK


@inlined
def move_of(future: Prediction, plan: Matrix, row: int, k: int) -> float:
    """How much input k changes in this row of the plan."""
    return plan[row, k] - (plan[row - 1, k] if row else future.previous[k])


@inlined
def residual(future: Prediction, settings: Settings, stage: int, j: int) -> tuple[float, float]:
    """The error of an output, or the size of an error bound, and the weight of its square."""
    outputs = settings.error_weights.size
    if j < outputs:
        return future.y[stage, j] - future.setpoints[stage - 1, j], settings.error_weights[j]
    return future.y[stage, j], settings.error_bound_weights[j - outputs]


@inner
def stage_cost(future: Prediction, settings: Settings, stage: int) -> float:
    """The cost of the outputs at one stage of the last prediction."""
    total, limits = 0.0, future.y_limits
    for j in range(future.y.shape[1]):
        value, weight = residual(future, settings, stage, j)
        total += weight * value**2
    for j in range(settings.violation_weights.size):
        y = future.y[stage, j]
        violation = max(y - limits.high[stage - 1, j], limits.low[stage - 1, j] - y, 0.0)
        total += settings.violation_weights[j] * violation**2
    return total


@inlined
def allowed_setpoint(future: Prediction, row: int, j: int) -> float:
    """The set point of output j, or the bound that it lies beyond."""
    limits = future.y_limits
    return min(max(future.setpoints[row, j], limits.low[row, j]), limits.high[row, j])


@inlined
def samples_of(future: Prediction, plan: Matrix, row: int) -> int:
    """For how many samples this row of the plan is applied."""
    return 1 if row < plan.shape[0] - 1 else future.setpoints.shape[0] - row


@inner
def _terminal_cost(future: Prediction, settings: Settings, weights: Matrix, last: Vector) -> float:
    """Complete ``future.end``, whose first part the prediction has set, and weigh it."""
    end, states, outputs = future.end, future.state.size, settings.error_weights.size
    horizon, total = future.setpoints.shape[0], 0.0
    for j in range(outputs):
        end[states + j] = future.y[horizon, j] - allowed_setpoint(future, horizon - 1, j)
    for k in range(last.size):
        end[states + outputs + k] = last[k] - settings.targets[k]
    for i in range(weights.shape[0]):
        total += end[i] * dot(weights[i], end, weights.shape[0])
    return total


@inner
def cost_of(future: Prediction, settings: Settings, terminal: Terminal, plan: Matrix) -> float:
    """The cost of ``plan``, which was the last to be predicted."""
    total = _terminal_cost(future, settings, terminal.weights, plan[plan.shape[0] - 1])
    for stage in range(1, future.y.shape[0]):
        total += stage_cost(future, settings, stage)
    for row in range(plan.shape[0]):
        for k in range(plan.shape[1]):
            miss = plan[row, k] - settings.targets[k]
            level = (settings.target_weights[k] * miss + settings.prices[k]) * miss
            total += settings.move_weights[k] * move_of(future, plan, row, k) ** 2
            total += samples_of(future, plan, row) * level
    return total
