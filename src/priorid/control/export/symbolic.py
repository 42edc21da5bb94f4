"""Each family's step and correction in CasADi's symbols. Importing this module imports CasADi."""

from collections.abc import Sequence
from functools import partial, singledispatch
from typing import Any

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.control.export.continuation import continued_step
from priorid.control.export.narx import prediction
from priorid.control.export.vectors import Expression, casadi, joined, picked, times
from priorid.errors import SettingError
from priorid.families.grey.expressions import as_expression
from priorid.families.grey.model import GreyBoxModel
from priorid.families.physical.base import PhysicalModel
from priorid.families.physical.delayed import DelayedModel
from priorid.families.physical.stages import Affine, Continued, Hinges, Stage
from priorid.families.state_space.model import StateSpaceModel
from priorid.families.state_space.network import Layer
from priorid.model import Model
from priorid.model.average import Average
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.narx.base import NarxModel


def step_function(model: Model, name: str) -> Any:
    """From (x, u) to (x_next, y)."""
    if not isinstance(model, Model):
        raise SettingError(f"Expected a fitted model, got a {type(model).__name__}. Fit it first.")
    x, u = casadi.SX.sym("x", model.state_size), casadi.SX.sym("u", len(model.inputs))
    results = [casadi.densify(result) for result in step(model, x, u)]
    return casadi.Function(name, [x, u], results, ["x", "u"], ["x_next", "y"])


def correction_function(model: Model, name: str) -> Any:
    """From the state after a step, that step's y and the measured y, to the corrected state."""
    x = casadi.SX.sym("x", model.state_size)
    y, measured = (casadi.SX.sym(label, len(model.outputs)) for label in ("y", "measured"))
    return casadi.Function(name, [x, y, measured], [casadi.densify(correct(model, x, y, measured))])


@singledispatch
def step(model: Model, x: Expression, u: Expression) -> tuple[Expression, Expression]:
    """The next state and y(t)."""
    if getattr(model, "kind", "").startswith("dwo."):
        raise SettingError(
            "A DWO model cannot be exported: it has no formula, and solves a problem over its "
            "training data at each step. Control with priorid.MPC, which takes it as it is, or "
            "fit a parametric structure such as NeuralNARX and export that."
        )
    raise SettingError(f"A {type(model).__name__} has no symbolic form, so it cannot be exported.")


@singledispatch
def correct(model: Model, x: Expression, y: Expression, measured: Expression) -> Expression:
    """The state ``x`` that a step gave along with ``y``, corrected. A measurement may be NaN."""
    raise NotImplementedError  # Its step was refused first.


@step.register
def _narx_step(model: NarxModel, x: Expression, u: Expression) -> tuple[Expression, Expression]:
    window = model.dynamics().step.fields
    y = prediction(model, picked(joined(x, u), window.source))
    return picked(joined(x, u, y), window.feed), y


@correct.register
def _narx_correct(
    model: NarxModel, x: Expression, y: Expression, measured: Expression
) -> Expression:
    states = x.elements()
    for newest, value in zip(model.dynamics().step.fields.newest, measured.elements(), strict=True):
        if newest >= 0:
            states[newest] = casadi.if_else(_is_finite(value), value, states[newest])
    return joined(*states)


@step.register
def _state_space_step(
    model: StateSpaceModel, x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    return continued_step(partial(_networks, model), model.continuations, x, u)


def _networks(
    model: StateSpaceModel, x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    network, known = model.dynamics().correct.fields, joined(x, u)

    def through(layer: Layer) -> Expression:
        z = joined(1, (picked(known, layer.source) - layer.centre) * layer.gain)
        drive = times(layer.inner.T, z)
        units = casadi.tanh(drive) if network.is_tanh else casadi.sqrt(1 + drive**2) - 1
        return times(layer.outer, joined(z, units))

    hidden = picked(x, range(model.layout.order)) + through(network.transition)
    return joined(hidden, picked(known, network.feed)), through(network.output) + network.y_mean


@correct.register
def _state_space_correct(
    model: StateSpaceModel, x: Expression, y: Expression, measured: Expression
) -> Expression:
    gain = model.innovation_gain / model.channels.y.std
    return x + times(np.pad(gain, [(0, x.numel() - len(gain)), (0, 0)]), _errors(y, measured))


@step.register
def _series_step(
    model: DelayedModel, x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    return _in_series([model.delay_line(), *model.stages], x, u)


def _in_series(
    stages: Sequence[Stage], x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    signal, following, first = u, [], 0
    for stage in stages:
        if isinstance(stage, Hinges):
            signal = _curves(stage, signal)
            continue
        states = stage.sizes.states
        own = picked(x, range(first, first + states))
        if isinstance(stage, Continued):
            inner = partial(_in_series, stage.stages)
            results = joined(*continued_step(inner, stage.lines, own, signal)).elements()
        else:
            results = _affine(stage, joined(own, signal, 1))
        following += results[:states]
        signal, first = joined(*results[states:]), first + states
    return joined(*following), signal


def _affine(stage: Affine, known: Expression) -> list[Expression]:
    results, entries = [0.0] * (stage.sizes.states + stage.sizes.outputs), known.elements()
    for (row, column), value in zip(stage.places.tolist(), stage.values.tolist(), strict=True):
        results[row] += value * entries[column]
    return results


def _curves(stage: Hinges, signal: Expression) -> Expression:
    parts, values = np.split(stage.theta, np.cumsum(2 + 3 * stage.bends)[:-1]), []
    for v, theta in zip(signal.elements(), parts, strict=True):
        bends = [casadi.sqrt((v - b) ** 2 + s**2) * w for w, b, s in theta[2:].reshape(-1, 3)]
        values.append(v * theta[1] + theta[0] + sum(bends))
    return joined(*values)


@step.register
def _grey_box_step(
    model: GreyBoxModel, x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    return continued_step(partial(_substeps, model), model.continuations, x, u)


def _substeps(model: GreyBoxModel, x: Expression, u: Expression) -> tuple[Expression, Expression]:
    size = model.state_size
    symbols = [casadi.SX.sym("x", size), casadi.SX.sym("u", u.numel())]
    results = as_expression(model.advance, joined(*symbols, model.constants))
    substep = casadi.Function("substep", symbols, [results[:size], results[size:]])
    x, y = substep(x, u)
    for _ in range(model.substeps - 1):
        x = substep(x, u)[0]
    return x, y


@correct.register
def _physical_correct(
    model: PhysicalModel, x: Expression, y: Expression, measured: Expression
) -> Expression:
    gain = np.pad(model.observer_gain, [(x.numel() - model.hidden_size, 0), (0, 0)])
    return x + times(gain, _errors(y, measured))


@step.register
def _disturbed_step(
    model: Disturbed, x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    own, size = model.filter(), model.plant.state_size
    following, y = step(model.plant, picked(x, range(size)), u)
    disturbance = picked(x, range(size, x.numel()))
    if own.heads.size:
        y = y + own.y_std * picked(disturbance, own.heads)
    following = joined(following, np.zeros(model.acting.size))
    return following + times(_update(model)[:, : model.acting.size], disturbance), y


@correct.register
def _disturbed_correct(
    model: Disturbed, x: Expression, y: Expression, measured: Expression
) -> Expression:
    gain = _update(model)[:, model.acting.size :] / model.channels.y.std
    return x + times(gain, _errors(y, measured))


def _update(model: Disturbed) -> Matrix:
    """From the disturbance's states and the scaled errors, to what is added to every state."""
    own = model.filter()
    matrix = np.zeros((model.state_size, own.signals.size))
    matrix[own.targets] = own.update.matrix
    return matrix


@step.register
def _average_step(model: Average, x: Expression, u: Expression) -> tuple[Expression, Expression]:
    results = [step(member, state, u) for member, state, _ in _members(model, x)]
    y = [
        _combined([outputs[j] for _, outputs in results], weights, tolerance)
        for j, (weights, tolerance) in enumerate(zip(model.weights.T, model.tolerance, strict=True))
    ]
    return joined(*(part for result in results for part in result)), joined(*y)


@correct.register
def _average_correct(
    model: Average, x: Expression, y: Expression, measured: Expression
) -> Expression:
    parts = []
    for member, state, own in _members(model, x):
        parts += [correct(member, state, own, measured), own]
    return joined(*parts)


def _members(model: Average, x: Expression) -> list[tuple[Model, Expression, Expression]]:
    """Each member with its state and its last outputs."""
    members, first = [], 0
    for member in model.members:
        end, last = first + member.state_size, first + member.state_size + len(model.outputs)
        members.append((member, picked(x, range(first, end)), picked(x, range(end, last))))
        first = last
    return members


def _combined(values: list[Expression], weights: Vector, tolerance: float) -> Expression:
    """The weighted mean, with each value held within ``tolerance`` of the weighted median."""
    pairs = [(w, v) for w, v in zip(weights.tolist(), values, strict=True) if w > 0]
    if np.isinf(tolerance):
        return sum(weight * value for weight, value in pairs)
    median, least = casadi.SX(np.nan), casadi.SX(np.inf)
    for _, value in pairs:
        below = sum(w * _is_finite(other) * (other < value) for w, other in pairs)
        above = sum(w * _is_finite(other) * (value < other) for w, other in pairs)
        heavier = casadi.fmax(below, above)
        better = casadi.logic_and(_is_finite(value), heavier < least)
        median, least = (
            casadi.if_else(better, value, median),
            casadi.if_else(better, heavier, least),
        )
    total = median
    for weight, value in pairs:
        held = casadi.fmin(casadi.fmax(value - median, -tolerance), tolerance)
        total = total + weight * casadi.if_else(_is_finite(value), held, 0)
    return total


def _errors(y: Expression, measured: Expression) -> Expression:
    return casadi.if_else(_is_finite(measured), measured - y, 0)


def _is_finite(value: Expression) -> Expression:
    """CasADi takes value == value for true, and so misses a NaN."""
    return casadi.fabs(value) <= np.finfo(float).max
