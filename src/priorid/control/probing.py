"""What a controller must know of its model beforehand, read from a few impulse responses."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Mask, Matrix, Tensor, Vector
from priorid.errors import PrioridError, SettingError
from priorid.model import Average, Linearization, Model, Stepper
from priorid.model.machine import RUN_FAILURES
from priorid.model.steady import held
from priorid.pem.disturbance.disturbed import Disturbed

UNSTABLE = 1e-5  # A pole any nearer to the unit circle is a fitted integrator's.
_PLACES = (0.1, 0.5, 0.9)  # In the training range. One place might lie in a dead zone.
_NEGLIGIBLE = 0.05  # Of the peak of the impulse response.
_LARGEST_INPUT_NOISE = 10.0  # Standard deviations.
# Beyond the dead time, the default horizon covers this share of the step response, within limits.
_RISE, _SHORTEST, _LONGEST = 0.9, 20, 100
# By how much an unstable mode may grow within the default horizon, and within any. The QP's
# condition number is the square of that.
_USUAL_GROWTH, _MOST_GROWTH = 1e2, 1e5


class ModelProperties(NamedTuple):
    """How soon the inputs act, and two kinds of white noise that could drive the model.

    One of each moves an output by about one standard deviation within the horizon, if the
    ``innovations`` are divided by their ``energies``' roots.
    """

    dead_time: int  # In samples. 0 is direct feed-through.
    scale: Vector  # (state + inputs,): a typical change in each
    input_noise: Vector  # (inputs,): its size on each
    innovations: Matrix  # (outputs and then integrators, state + outputs): added to (next state, y)
    energies: Vector
    modelled: float  # The share of the model that has a fitted disturbance model.
    leftover: float  # The share of a slow load that the model's own predictor leaves in its errors.
    jacobian: Matrix  # In the middle of the training data.
    is_linear: bool


class Horizons(NamedTuple):
    """The default horizon, and the longest over which plans can be computed."""

    default: int
    longest: float


def controllable(model: Model) -> Model:
    """``model``, or the heaviest member of an average whose members are unstable.

    Each member has its own copy of the unstable pole, and no input can hold them all.
    """
    if not isinstance(model, Average):
        return model
    weights = model.weights.mean(axis=1) * [_is_unstable(member) for member in model.members]
    if np.count_nonzero(weights) > 1 and weights.sum() > 0.5:
        return controllable(model.members[np.argmax(weights)])
    return model


def _is_unstable(model: Model) -> bool:
    with suppress(PrioridError):
        return min(map(_growth, probe_points(model))) > 1 + UNSTABLE
    return False


def horizons(model: Model, points: list[Linearization], manipulated: Indices) -> Horizons:
    """Read from the step responses at ``points``."""
    samples, dead_times, rises = model.history + 4 * _LONGEST, [0], []
    for point in points:
        response = _impulse_response(point, _pushes(point, manipulated), samples)
        sizes = np.abs(_without_growth(point, response)).max(axis=2)
        sizes = sizes[:, sizes.max(axis=0) > _NEGLIGIBLE * sizes.max()]
        if sizes.size:
            dead_times.append(np.argmax(sizes > _NEGLIGIBLE * sizes.max(axis=0), axis=0).max())
            rises.append(np.argmax(sizes.cumsum(axis=0) >= _RISE * sizes.sum(axis=0), axis=0).max())
    dead_time = int(max(dead_times))
    beyond = np.clip(
        np.median(rises or [0]) - dead_time, max(_SHORTEST - dead_time, _SHORTEST / 2), _LONGEST
    )
    rate = np.log(min(map(_growth, points)))
    usual, most = np.log([_USUAL_GROWTH, _MOST_GROWTH]) / max(rate, 1e-12)
    return Horizons(dead_time + int(np.ceil(min(beyond, usual))), dead_time + np.ceil(most))


def probe(
    model: Model, points: list[Linearization], manipulated: Indices, tracked: Mask, horizon: int
) -> ModelProperties:
    """Measure ``model``, and refuse a horizon within the dead time of a ``tracked`` output."""
    u_std, y_std = model.channels.u.std, model.channels.y.std
    corrections = _innovations(model, points[0])
    innovations = np.vstack([corrections, np.eye(corrections.shape[1])[_integrators(model)]])
    by_input, by_innovation, reach = [], [], []
    for point in points:
        response = _impulse_response(
            point, _pushes(point, manipulated), horizon + 1 + model.history
        )
        by_input.append(response[: horizon + 1])
        by_innovation.append(_impulse_response(point, innovations.T, horizon + 1))
        reach.append(_without_growth(point, response))
    _require_reach(model, np.abs(reach).max(axis=(0, 3)), tracked, horizon)

    sizes = np.abs(by_input).max(axis=(0, 2, 3))
    input_noise = np.zeros_like(u_std)
    energy = 2 * np.square(by_input).sum() / (len(points) * y_std.size)
    input_noise[manipulated] = u_std[manipulated] * min(energy**-0.5, _LARGEST_INPUT_NOISE)
    energies = np.maximum(2 * np.square(by_innovation).sum(axis=(0, 1, 2)) / len(points), 1.0)
    dead_time = int(np.argmax(sizes > _NEGLIGIBLE * sizes.max()))
    scale = np.append(np.nan_to_num([point.state for point in points]).std(axis=0), u_std)
    jacobians = [np.block([[point.A, point.B], [point.C, point.D]]) for point in points]
    middle = jacobians[len(points) // 2]
    is_linear = len(points) > 1 and np.allclose(jacobians, middle, rtol=1e-9, atol=0)
    modelled = _modelled(model)
    leftover = _leftover(points[0], corrections, horizon) if modelled else 1.0
    return ModelProperties(
        dead_time, scale, input_noise, innovations, energies, modelled, leftover, middle, is_linear
    )


def _modelled(form: Model) -> float:
    if isinstance(form, Average):
        return float(form.weights.mean(axis=1) @ [_modelled(member) for member in form.members])
    return float(isinstance(form, Disturbed) and not form.acting.is_white)


def _integrators(form: Model) -> list[int]:
    """The states of wandering disturbances. Their fitted gain may be tiny, or of the wrong sign."""
    if isinstance(form, Average):
        firsts = np.cumsum([0, *(each.state_size + len(form.outputs) for each in form.members)])
        return [
            at + i
            for at, each in zip(firsts, form.members, strict=False)
            for i in _integrators(each)
        ]
    if isinstance(form, Disturbed) and form.acting.noise.integrated:
        return list(range(form.plant.state_size, form.state_size, form.acting.noise.order))
    return []


def _leftover(point: Linearization, innovations: Matrix, horizon: int) -> float:
    """The largest gain of 1 / H, at one radian in a horizon."""
    size, std = point.state.size, point.channels.y.std[:, None]
    shift = np.exp(1j / horizon) * np.eye(size) - np.nan_to_num(point.A)
    pushes = np.nan_to_num(point.C) @ np.linalg.solve(shift, innovations[:, :size].T)
    return 1 / max(float(np.linalg.norm(np.eye(len(std)) + pushes / std, -2)), 1.0)


def _pushes(point: Linearization, manipulated: Indices) -> Matrix:
    """What one standard deviation of each manipulated input adds to (next state, y)."""
    return (np.vstack([point.B, point.D]) * point.channels.u.std)[:, manipulated]


def _growth(point: Linearization) -> float:
    return float(np.abs(np.linalg.eigvals(np.nan_to_num(point.A))).max(initial=1.0))


def _require_reach(model: Model, sizes: Matrix, tracked: Mask, horizon: int) -> None:
    """``sizes`` is the size of the impulse response, (samples, outputs), to beyond the horizon.

    A fit leaves noise in the lags within a dead time. A controller that saw no further would
    steer by that noise, whose sign is arbitrary.
    """
    peaks = sizes.max(axis=0)
    if not peaks.any():
        raise SettingError(
            f"The model's outputs do not answer to the inputs that may move, within {len(sizes)} "
            "samples. Lengthen the horizon past the dead time, or fit to data in which they vary."
        )
    dead_times = np.argmax(sizes > _NEGLIGIBLE * peaks, axis=0)
    late = dead_times > horizon
    refused = late & tracked & (peaks > _NEGLIGIBLE * peaks.max())
    if refused.any() or not sizes[: horizon + 1].any():
        output = np.argmax(refused if refused.any() else late)
        raise SettingError(
            f"The inputs take {dead_times[output]} samples to reach {model.outputs[output]!r}, and "
            f"the horizon is {horizon}. Make it longer than that dead time, by about the rise time."
        )


def _without_growth(point: Linearization, response: Tensor) -> Tensor:
    """An unstable model's response, as if its fastest mode neither grew nor decayed."""
    return response * (_growth(point) ** -np.arange(len(response)))[:, None, None]


def probe_points(model: Model) -> list[Linearization]:
    """Linearisations low, midway and high in the training data."""
    channels, step, points = model.channels, model.dynamics().step, []
    for place in _PLACES:
        u, y = (each.low + place * (each.high - each.low) for each in (channels.u, channels.y))
        with suppress(*RUN_FAILURES):
            state = model.initial_state(held(model, u, y))
            points.append(Linearization.of(channels, step, state, u))
    return points or [model.linearize()]


def _innovations(model: Model, point: Linearization) -> Matrix:
    """Where the model's own correction sends an error of one standard deviation in each output."""

    def corrected(error: Vector) -> Vector:
        stepper = Stepper(model, model, point.state, held(model, point.u, point.y))
        stepper.correct(stepper.step(point.u) + error)
        return stepper.state

    errors, unmoved = np.diag(model.channels.y.std), corrected(np.zeros_like(point.y))
    return np.nan_to_num(np.hstack([[corrected(error) - unmoved for error in errors], errors]))


def _impulse_response(point: Linearization, pushes: Matrix, samples: int) -> Tensor:
    """The scaled outputs after each column of ``pushes`` is added to (next state, y)."""
    size, responses = point.state.size, []
    transition = np.nan_to_num(np.vstack([point.A, point.C]))
    for _ in range(samples):
        responses.append(pushes[size:] / point.channels.y.std[:, None])
        # An unstable mode would swamp all else.
        pushes = transition @ pushes[:size] * (np.abs(responses[-1]).max() < 1e3)
    return np.nan_to_num(responses)
