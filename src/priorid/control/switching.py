"""Plans for inputs that are either on or off: at their upper bound, or at their lower one.

The plan is first optimised as if they could be anywhere between. It is then rounded so that the
running sum of each input is kept (sum-up rounding; Sager, 2005), and improved by a local search on
the quadratic model of the cost. A move of that search inverts one input over one run of samples.
"""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import OK, inner, kernel, unpack
from priorid.control.qp import Qp
from priorid.control.solver import (
    COST,
    Controller,
    begin_step,
    end_step,
    keep_trial,
    optimise,
    try_plan,
)
from priorid.control.subproblem import pose
from priorid.model.machine import copy

_LONGEST_RUN, _MOST_INVERSIONS = 32, 100


class Switching(NamedTuple):
    """A controller, and memory for the search."""

    controller: Controller
    switched: Indices  # Among the manipulated inputs.
    last: Matrix  # The last sample's plan, from now on.
    best: Matrix
    flips: Vector  # (variables,): the scaled change that inverts each
    values: Matrix  # (2, the QP's rows): under the plan, and under a candidate

    @classmethod
    def of(cls, controller: Controller, switched: Indices) -> "Switching":
        """Memory for the plans of ``controller``."""
        (last, best), qp = np.zeros((2, *controller.plan.shape)), controller.problem.qp
        values = np.zeros((2, qp.low.size))
        return cls(controller, switched, last, best, np.zeros_like(qp.x), values)


@inner
def _round(search: Switching, plan: Matrix) -> None:
    """The trial becomes the controller's plan, with the on/off inputs of ``plan``, rounded."""
    trial, limits = search.controller.trial, search.controller.future.u_limits
    for row in range(plan.shape[0]):
        copy(search.controller.plan[row], trial[row])
    for k in search.switched:
        owed = 0.0
        for row in range(plan.shape[0]):
            low, high = limits.low[row, k], limits.high[row, k]
            owed += min(max(plan[row, k], low), high)
            trial[row, k] = high if owed > (low + high) / 2 else low
            owed -= trial[row, k]


@inner
def _penalty(qp: Qp, values: Vector) -> float:
    total = 0.0
    for row in range(values.size):
        if qp.softness[row] > 0.0:
            excess = max(values[row] - qp.high[row], qp.low[row] - values[row], 0.0)
            total += excess**2 / (2 * qp.softness[row])
    return total


@inner
def _invert(qp: Qp, flips: Vector, values: Vector, i: int) -> None:
    """Make one flip for good. The gradient is then that at the new plan."""
    for other in range(flips.size):
        qp.gradient[other] += qp.hessian[max(i, other), min(i, other)] * flips[i]
    for row in range(values.size):
        values[row] += qp.rows[row, i] * flips[i]
    flips[i] = -flips[i]


@inner
def _invert_best_run(search: Switching) -> bool:
    """Invert the run of the trial that saves most. False if none saves anything."""
    qp, trial, flips = search.controller.problem.qp, search.controller.trial, search.flips
    inputs, now, then = trial.shape[1], search.values[0], search.values[1]
    best, first, last = _penalty(qp, now), -1, -1
    best -= 1e-9 * (1 + best)
    for k in search.switched:
        for start in range(k, flips.size, inputs):
            change = 0.0
            copy(now, then)
            for i in range(start, min(start + _LONGEST_RUN * inputs, flips.size), inputs):
                slope = qp.gradient[i] + qp.hessian[i, i] * flips[i] / 2
                for other in range(start, i, inputs):
                    slope += qp.hessian[i, other] * flips[other]
                change += slope * flips[i]
                for row in range(then.size):
                    then[row] += qp.rows[row, i] * flips[i]
                if change < best and change + _penalty(qp, then) < best:
                    best, first, last = change + _penalty(qp, then), start, i
    if first < 0:
        return False
    for i in range(first, last + 1, inputs):
        row, k = i // inputs, i % inputs
        limits = search.controller.future.u_limits
        trial[row, k] = limits.high[row, k] if flips[i] > 0 else limits.low[row, k]
        _invert(qp, flips, now, i)
    return True


@inner
def _descend(search: Switching, start: int) -> int:
    """Improve the trial, and make it the plan if it costs less. OK if the model could predict."""
    controller = search.controller
    future, trial, best = controller.future, controller.trial, controller.record[COST]
    for row in range(trial.shape[0]):
        copy(controller.plan[row], search.best[row])
    controller.record[COST] = np.inf
    status = try_plan(controller, start)
    if status == OK:
        pose(controller.problem, future, controller.settings, controller.terminal, trial)
        search.values.fill(0.0)
        for k in search.switched:
            for row in range(trial.shape[0]):
                flip = (
                    future.u_limits.low[row, k] + future.u_limits.high[row, k] - 2 * trial[row, k]
                )
                search.flips[row * trial.shape[1] + k] = flip / future.u_std[k]
        for _ in range(_MOST_INVERSIONS):
            if not _invert_best_run(search):
                break
        try_plan(controller, start)
    if not controller.record[COST] < best:
        controller.record[COST] = best
        for row in range(trial.shape[0]):
            copy(search.best[row], controller.plan[row])
    return status


@inner
def _refit_others(search: Switching, start: int) -> int:
    """Optimise the other inputs again, with the bounds of the on/off ones closed on their plan."""
    controller = search.controller
    limits, plan = controller.future.u_limits, controller.plan
    for k in search.switched:
        for row in range(plan.shape[0]):
            limits.low[row, k] = limits.high[row, k] = plan[row, k]
    controller.record[COST] = np.inf
    return optimise(controller, start)


@kernel
def control_switching(frame: int, start: int) -> int:
    """As ``solver.control``. It overwrites the bounds of the plan."""
    search = unpack(frame, Switching)
    controller = search.controller
    seen = status = begin_step(controller, start)
    for row in range(search.last.shape[0]):
        copy(controller.plan[row], search.last[row])
    if seen == OK:
        status = optimise(controller, start)
    _round(search, controller.plan if status == OK else search.last)
    keep_trial(controller)
    if status == OK:
        controller.record[COST] = np.inf
        status = _descend(search, start)
    if status == OK:
        _round(search, search.last)
        _descend(search, start)
        status = _refit_others(search, start)
    end_step(controller, start, seen)
    return status
