"""From what a user says of an operating point, to that point or to a curve of them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from priorid import progress
from priorid.arrays import Mask, Matrix, Tensor, Vector
from priorid.errors import ConvergenceError, SettingError
from priorid.model.levels import Levels, as_level, as_levels, as_state, by_name, channel
from priorid.model.linearization import Linearization
from priorid.model.machine import RUN_FAILURES
from priorid.model.protocol import StateMachine
from priorid.model.steady import Goal, RestFinder

_CURVE_POINTS = 50


class StaticCurve(NamedTuple):
    """Where a model rests under each row of ``u``. ``y`` and ``gain`` are NaN where it does not."""

    u: Matrix  # (points, inputs)
    y: Matrix  # (points, outputs)
    gain: Tensor  # (points, outputs, inputs)
    is_stable: Mask  # (points,)


def linearize(
    model: StateMachine, u: Levels | None, y: Levels | None, state: ArrayLike | None
) -> Linearization:
    """See :meth:`Model.linearize`."""
    channels = model.channels
    level = as_level("u", {} if u is None else u, model.inputs, channels.u.mean)
    if state is not None:
        if y is not None:
            raise SettingError("A state fixes the outputs: give linearize state= or y=, not both.")
        state = as_state(state, model.state_size)
        return Linearization.of(channels, model.dynamics().step, state, level)

    finder, free = RestFinder(model), ~_given(u, model.inputs)
    if y is None:
        try:
            return finder.under(level)
        except ConvergenceError:
            # An integrator rests at any level, but only under one input.
            if free.sum() < len(model.outputs):
                raise
            y = channels.y.mean
    goal = Goal(as_level("y", y, model.outputs, channels.y.mean), _given(y, model.outputs), free)
    if goal.outputs.sum() > free.sum():
        raise SettingError(
            f"y fixes {goal.outputs.sum()} of the outputs, and only {free.sum()} of the inputs are "
            "free to hold them there. Give u and y as dicts that name fewer channels."
        )
    return finder.reaching(goal, level)


def static_curve(model: StateMachine, u: Levels | None, input: str | None) -> StaticCurve:
    """See :meth:`Model.static_curve`."""
    scaling = model.channels.u
    if u is None or input is not None:
        swept = channel(input, model.inputs, "input", "static_curve")
        others = as_level("u", {} if u is None else u, model.inputs, scaling.mean)
        levels = np.tile(others, (_CURVE_POINTS, 1))
        levels[:, swept] = np.linspace(scaling.low[swept], scaling.high[swept], _CURVE_POINTS)
    else:
        levels = as_levels("u", u, model.inputs, scaling.mean)

    gain = np.full((len(levels), len(model.outputs), len(model.inputs)), np.nan)
    curve = StaticCurve(levels, np.full(gain.shape[:2], np.nan), gain, np.zeros(len(levels), bool))
    finder, last = RestFinder(model), None
    for row, level in enumerate(levels):
        if last := _next_rest(finder, last, level):
            curve.y[row], curve.gain[row], curve.is_stable[row] = last.y, last.gain, last.is_stable
        progress.report("Static curve", row + 1, len(levels))
    return curve


def _next_rest(finder: RestFinder, last: Linearization | None, u: Vector) -> Linearization | None:
    """Stay on the branch of ``last`` for as long as it is stable, as a slow sweep would."""
    found = last and finder.near(last.state, u)
    if not (found and found.is_stable):
        with suppress(*RUN_FAILURES):
            return finder.under(u)
    return found


def _given(levels: Levels | None, names: tuple[str, ...]) -> Mask:
    """Which channels the user has given a value."""
    if (named := by_name(levels, names, "channel")) is not None:
        return np.array([name in named for name in names], dtype=bool)
    return np.full(len(names), levels is not None)
