"""A step that reuses its recent linearisations, for models that are costly to evaluate.

From one sample or iteration to the next, most of a plan passes close to where the last one did.
There a first-order expansion stands in for the model. The newest one within reach is used, and
the observer adds one every sample. So at rest all stages agree with the observer exactly, and the
expansion's error leaves no offset.
"""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.compiled import OK, Handle, call_step, inlined, step_routine, unpack
from priorid.control.learning import Learning, require_dwo
from priorid.control.vectors import counts
from priorid.model import Average, LaggedModel, Model
from priorid.model.machine import copy

# In each state's and input's scale. Later stages matter less, and will be planned again.
_REACH, _LATER_REACH = 0.05, 0.75
# A plan that has just moved far is rough anyway, so the reach is at least this share of that move.
_SHARE_OF_STEP = 0.25
_KEPT_PER_STAGE, _MOST_SLOPES = 4, 10_000_000


class Steps(NamedTuple):
    """Two ways to call one model's step."""

    exact: Handle
    quick: Handle
    evaluations: Indices  # (1,): how many so far. Setting it to 0 forgets them.
    lateness: Vector  # (1,): how far through the horizon the next call of ``quick`` is
    step_length: (
        Vector  # (1,): the longest change of the plan in this sample, in standard deviations
    )


class _Memory(NamedTuple):
    step: Handle
    scale: Vector  # (state + inputs,)
    reach: float
    later_reach: float
    share_of_step: float
    evaluations: Indices
    lateness: Vector
    step_length: Vector
    points: Matrix  # (kept, state + inputs), in a ring
    values: Matrix  # (kept, state + outputs)
    jacobians: Tensor
    point: Vector


def steps_of(
    model: Model, learning: Learning | None, bounds: int, scale: Vector, horizon: int
) -> Steps:
    """Those of the innovation form, with so many error ``bounds``. ``scale`` is of state and u."""
    if learning:
        step = learning.learner.dynamics(with_bounds=bounds > 0).step
    elif bounds:
        step = require_dwo(model, "error_bound_weight").dynamics_with_bounds().step
    else:
        step = model.innovation_form().dynamics().step
    shared = np.zeros(1, dtype=np.int64), np.zeros(1), np.zeros(1)
    if not _is_costly(model):
        return Steps(step, step, *shared)

    if isinstance(model, LaggedModel):
        # A delayed input is merely stored, which the expansion does exactly at any distance.
        is_stored = np.append(np.zeros(model.state_size), model.lags.nk) > 0
        scale = np.where(is_stored, np.inf, scale)
    rows = model.innovation_form().state_size + len(model.outputs) + bounds
    kept = max(min(_KEPT_PER_STAGE * horizon, _MOST_SLOPES // (rows * scale.size)), 1)
    memory = _Memory(
        step,
        scale,
        _REACH,
        _LATER_REACH,
        _SHARE_OF_STEP,
        *shared,
        np.zeros((kept, scale.size)),
        np.zeros((kept, rows)),
        np.zeros((kept, rows, scale.size)),
        np.zeros(scale.size),
    )
    out_of_reach = memory._replace(reach=-1.0, later_reach=-1.0)
    return Steps(_step.bind(out_of_reach), _step.bind(memory), *shared)


def _is_costly(model: Model) -> bool:
    """Whether a step solves for DWO's weights."""
    if isinstance(model, Average):
        return any(map(_is_costly, model.members))
    return not getattr(model, "is_anchor_alone", True)


@inlined
def _is_near(memory: _Memory, slot: int, reach: float) -> bool:
    for i in range(memory.point.size):
        if abs(memory.point[i] - memory.points[slot, i]) > reach * memory.scale[i]:
            return False
    return True


@inlined
def _newest_near(memory: _Memory) -> int:
    kept = memory.points.shape[0]
    slot = memory.evaluations[0] % kept
    reach = memory.reach + memory.lateness[0] * (memory.later_reach - memory.reach)
    reach = min(max(reach, memory.share_of_step * memory.step_length[0]), memory.later_reach)
    for _ in range(min(memory.evaluations[0], kept)):
        slot = (slot if slot else kept) - 1
        if _is_near(memory, slot, reach):
            return slot
    return -1


@step_routine
def _step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    memory = unpack(frame, _Memory)
    size, point = state.size, memory.point
    copy(state, point[:size])
    copy(u, point[size:])
    slot = _newest_near(memory)
    if slot < 0:
        slot = memory.evaluations[0] % memory.points.shape[0]
        values = memory.values[slot]
        copy(state, values[:size])
        status = call_step(memory.step, values[:size], u, values[size:], memory.jacobians[slot])
        if status != OK:
            memory.points[slot].fill(np.inf)
            return status
        copy(point, memory.points[slot])
        memory.evaluations[0] += 1

    slopes, origin = memory.jacobians[slot], memory.points[slot]
    for i in range(slopes.shape[0]):
        value = memory.values[slot, i]
        for k in range(point.size):
            if counts(slopes[i, k]):
                value += slopes[i, k] * (point[k] - origin[k])
        if i < size:
            state[i] = value
        else:
            y[i - size] = value
    for i in range(jacobian.shape[0]):
        copy(slopes[i], jacobian[i])
    return OK
