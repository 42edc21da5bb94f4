"""One sample of predictive control: observe, improve the last plan, and apply its first move.

The method is Gauss-Newton SQP with a line search, on the inputs alone. Every plan that it holds
is within the hard bounds, so it can stop at any point.
"""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.compiled import DIVERGED, OK, inlined, inner, kernel, unpack
from priorid.compiled.status import RAISED
from priorid.control.observer import Observer, advance, observe
from priorid.control.prediction import Prediction, allowed_setpoint, cost_of, predict, stage_cost
from priorid.control.qp import solve_qp
from priorid.control.settings import Bounds, Settings
from priorid.control.subproblem import Subproblem, pose
from priorid.control.supervision import Supervisor, check_errors, check_range
from priorid.control.terminal import Terminal, follow_plan
from priorid.data import Scaling
from priorid.model.machine import copy

# In standard deviations of an input: a step this short is taken unchecked, and is the last.
SHORT_STEP = 5e-3
ON_BOUND = 1e-8
LITTLE_GAIN = 1e-3  # A share of the cost.
BACKTRACK = 0.35
# The loop has stalled if its plans end at more than this cost, and get no cheaper than this share.
OFF_TARGET, PROGRESS = 1e-3, 0.99

COST, ITERATIONS, CONVERGED, SAMPLES, STALLED, LAST_STAGE, LAST_COST, OBSERVED, LOST = range(9)
"""The entries of ``Controller.record``."""


class Controller(NamedTuple):
    """All that a step reads and writes."""

    settings: Settings
    observer: Observer
    future: Prediction
    terminal: Terminal
    supervisor: Supervisor
    problem: Subproblem
    max_iterations: int
    usual: Bounds  # The range from which other starts are drawn.
    strides: Vector  # Through that range, in shares of it, from one sample to the next.
    plan: Matrix  # (moves, manipulated inputs)
    trial: Matrix
    expected: Matrix  # (horizon, outputs): under ``plan``
    move: Vector  # From the input before to the one that was last returned.
    wanted: Vector  # The next set points within their bounds. NaN for an output with no weight.
    record: Vector

    @classmethod
    def of(
        cls,
        settings: Settings,
        observer: Observer,
        future: Prediction,
        terminal: Terminal,
        supervisor: Supervisor,
        u: Scaling,
        max_iterations: int,
    ) -> "Controller":
        """Memory for the plans of ``future``. ``u`` describes the model's training inputs."""
        (horizon, outputs), inputs = future.setpoints.shape, future.manipulated.size
        moves = future.slopes.shape[2] // inputs
        usual = (np.clip(end[future.manipulated], *settings.u) for end in (u.low, u.high))
        return cls(
            settings,
            observer,
            future,
            terminal,
            supervisor,
            Subproblem.of(
                settings, future, observer.y_std, settings.u.channels, settings.y.channels
            ),
            max_iterations,
            Bounds(*usual),
            # No sum of whole multiples of these is whole, so the starts fill the range evenly.
            strides=2 ** (np.arange(1, inputs + 1) / (inputs + 1)),
            plan=np.zeros((moves, inputs)),
            trial=np.zeros((moves, inputs)),
            expected=np.zeros((horizon, outputs)),
            move=np.zeros(inputs),
            wanted=np.zeros(outputs),
            record=np.zeros(LOST + 1),
        )

    def continuing(self, other: "Controller") -> "Controller":
        """This controller, with the plan and the record of ``other``."""
        return self._replace(
            plan=other.plan, expected=other.expected, move=other.move, record=other.record
        )

    def amend(self, u: Vector) -> None:
        """The input that is applied now is ``u``, and where that is NaN the one last returned."""
        np.copyto(self.future.previous, u, where=~np.isnan(u))
        if not self.future.first_move:
            self.observer.u[self.future.manipulated] = self.future.previous
        if not self.record[SAMPLES]:
            self.plan[:] = self.future.previous

    def restart(self, u: Vector) -> None:
        """Plan to stay at the input ``u``, which is applied now."""
        self.future.previous[:] = self.plan[:] = u
        self.move[:] = self.record[:] = 0.0
        self.expected[:] = np.nan


@inlined
def _reach(previous: float, rate: float) -> float:
    """previous + rate, rounded so that the move is no larger than ``rate`` to the last bit."""
    value = previous + rate
    return np.nextafter(value, previous) if abs(value - previous) > abs(rate) else value


@inner
def _confine(controller: Controller, plan: Matrix) -> None:
    """Bring ``plan`` within the rate bounds, and then within the input bounds, exactly."""
    u, du = controller.future.u_limits, controller.settings.du
    for k in range(plan.shape[1]):
        value, margin = controller.future.previous[k], ON_BOUND * controller.future.u_std[k]
        for row in range(plan.shape[0]):
            low = min(max(_reach(value, du.low[k]), u.low[row, k]), u.high[row, k])
            high = min(max(_reach(value, du.high[k]), u.low[row, k]), u.high[row, k])
            value = plan[row, k]
            value = high if value > high - margin else low if value < low + margin else value
            plan[row, k] = value


@inner
def keep_trial(controller: Controller) -> None:
    """Make the trial the plan."""
    for row in range(controller.plan.shape[0]):
        copy(controller.trial[row], controller.plan[row])


@inner
def try_plan(controller: Controller, start: int) -> int:
    """Predict the trial, and make it the plan if it costs less. OK if it did."""
    future, record = controller.future, controller.record
    _confine(controller, controller.trial)
    status = predict(future, controller.observer, controller.trial, start)
    if status != OK:
        return status
    cost = cost_of(future, controller.settings, controller.terminal, controller.trial)
    if not cost < record[COST]:
        return DIVERGED
    record[COST] = cost
    record[LAST_STAGE] = stage_cost(future, controller.settings, controller.expected.shape[0])
    keep_trial(controller)
    for row in range(controller.expected.shape[0]):
        copy(future.y[row + 1], controller.expected[row])
    for row in range(controller.terminal.jacobian.shape[0]):
        copy(controller.observer.jacobian[row], controller.terminal.jacobian[row])
    return OK


@inner
def _start(controller: Controller, start: int) -> int:
    """Take the last plan, or a constant input if that does better, and pose the QP about it.

    The constant is tried when the loop has stalled or the model fails, and differs from sample to
    sample. Unlike a slope, it leads out of a dead zone or a saturation.
    """
    future, settings, plan = controller.future, controller.settings, controller.plan
    for row in range(plan.shape[0]):
        copy(plan[row], controller.trial[row])
    status = try_plan(controller, start)
    if status == OK:
        pose(controller.problem, future, settings, controller.terminal, plan)
        if controller.record[STALLED] < 2:
            return OK
    if status == RAISED:
        return status

    usual = controller.usual
    for k in range(plan.shape[1]):
        share = (0.5 + controller.record[SAMPLES] * controller.strides[k]) % 1.0
        for row in range(plan.shape[0]):
            controller.trial[row, k] = usual.low[k] + share * (usual.high[k] - usual.low[k])
    other = try_plan(controller, start)
    if other == OK:
        pose(controller.problem, future, settings, controller.terminal, plan)
    return other if other in (OK, RAISED) else status


@inner
def _set_trial(controller: Controller, share: float) -> float:
    """The plan plus ``share`` of the QP's step. Returns that step's largest entry."""
    (moves, inputs), step, length = controller.plan.shape, controller.problem.qp.x, 0.0
    for row in range(moves):
        for k in range(inputs):
            change = share * step[row * inputs + k]
            controller.trial[row, k] = controller.plan[row, k] + change * controller.future.u_std[k]
            length = max(length, abs(change)) if np.isfinite(change) else np.inf
    return length


@inner
def optimise(controller: Controller, start: int) -> int:
    """Improve the plan, with at most ``max_iterations`` more predictions."""
    record, share, step_length = controller.record, 1.0, controller.observer.steps.step_length
    status = _start(controller, start)
    if status != OK:
        return status
    is_exact = solve_qp(controller.problem.qp)
    for _ in range(controller.max_iterations):
        length, before = _set_trial(controller, share), record[COST]
        if length == np.inf:
            return DIVERGED
        if length < SHORT_STEP:
            _confine(controller, controller.trial)
            keep_trial(controller)
            record[CONVERGED] = is_exact
            break
        record[ITERATIONS], step_length[0] = record[ITERATIONS] + 1, max(step_length[0], length)
        status = try_plan(controller, start)
        if status == RAISED:
            return status
        if status != OK:
            share *= BACKTRACK
        elif before - record[COST] < LITTLE_GAIN * abs(before):
            record[CONVERGED] = is_exact
            break
        else:
            future, settings = controller.future, controller.settings
            pose(controller.problem, future, settings, controller.terminal, controller.plan)
            is_exact, share = solve_qp(controller.problem.qp), min(2 * share, 1.0)
    return OK


@inner
def _supervise(controller: Controller) -> None:
    wanted, measured = controller.wanted, controller.observer.measured
    for j in range(wanted.size):
        is_tracked = controller.settings.error_weights[j] > 0
        wanted[j] = allowed_setpoint(controller.future, 0, j) if is_tracked else np.nan
    check_range(controller.supervisor, measured, wanted)


@inner
def begin_step(controller: Controller, start: int) -> int:
    """Shift the plan by one sample, and observe the measurement. Returns the observer's status."""
    observer, future, record = controller.observer, controller.future, controller.record
    plan, manipulated = controller.plan, future.manipulated
    for row in range(plan.shape[0] - 1):
        copy(plan[row + 1], plan[row])
    _confine(controller, plan)
    record[LAST_COST] = record[COST]
    record[COST], record[ITERATIONS], record[CONVERGED] = np.inf, 0.0, 0.0

    _supervise(controller)
    seen = advance(observer) if record[OBSERVED] else OK
    copy(future.u[0], observer.u)
    for k in range(manipulated.size):
        observer.u[manipulated[k]] = future.previous[k]
    if seen == OK and not start:
        seen = observe(observer)
    check_errors(controller.supervisor, observer.measured, controller.wanted)
    return seen


@inner
def end_step(controller: Controller, start: int, seen: int) -> None:
    """Apply the plan's first move."""
    future, record, plan = controller.future, controller.record, controller.plan
    for k in range(future.manipulated.size):
        controller.move[k], future.previous[k] = plan[0, k] - future.previous[k], plan[0, k]
        if not future.first_move:
            controller.observer.u[future.manipulated[k]] = plan[0, k]
    follow_plan(controller.terminal)
    is_stalled = record[LAST_STAGE] > OFF_TARGET and record[COST] > PROGRESS * record[LAST_COST]
    record[STALLED] = record[STALLED] + 1 if is_stalled else 0
    record[SAMPLES] += 1
    record[OBSERVED], record[LOST] = seen == OK and not start, seen != OK


@kernel
def control(frame: int, start: int) -> int:
    """Put the next input in ``future.previous``. If the status is not OK, it is the last plan's.

    ``start`` is 1 if the observer is already past the measured sample, and else 0. It moves past
    a sample only in the next call, when the input that was really applied is known.
    """
    controller = unpack(frame, Controller)
    seen = begin_step(controller, start)
    status = optimise(controller, start) if seen == OK else seen
    end_step(controller, start, seen)
    return status
