"""The controller's estimate of the state, and of what its model keeps getting wrong.

An extended Kalman filter follows the measurements. Its process noise enters at the inputs and
along the model's own correction (its innovation gain, or the newest output of a NARX model), so
the state needs no units. The filter's errors and corrections are then averaged, and predictions
assume that both persist. At rest, the prediction is therefore the measurement, whatever the model
error or load: that is what removes offset, on integrating and unstable plants too.

A fitted disturbance model says what the noise is: it enters along the model's own correction,
and the filter is then nearly the model's own predictor. The averaging is slower, by as much as
that predictor follows a load itself.
"""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.compiled import DIVERGED, OK, call_step, inner, kernel, unpack
from priorid.control.probing import ModelProperties
from priorid.control.reuse import Steps
from priorid.control.vectors import add_multiple, add_outer, counts, transform
from priorid.data import Scaling
from priorid.model.machine import copy

# Errors are averaged over this many samples and this share of the dead time, at observer_speed=1.
_AVERAGED_SAMPLES, _AVERAGED_DEAD_TIME = 3.0, 0.5
# The rest of the noise is the general filter's. That costs under 10% in the outputs' deviation,
# lets the plant's gain be further off, and makes sure that an unstable plant is corrected.
_MOST_TRUST = 0.8
_LEAST_AVERAGING = 0.12  # Of the usual rate.
IMPLAUSIBLE = 1e3  # Standard deviations, from both the prediction and the training data.


class Observer(NamedTuple):
    """The filter. ``correction`` and ``bias`` hold the next state's part and then the outputs'."""

    steps: Steps
    y_mean: Vector
    y_std: Vector
    input_noise: Vector
    innovations: Matrix
    noise: Vector  # The variance of each measurement.
    averaging: float  # The newest error's share in the bias.
    state: Vector  # Just before the sample that is measured next.
    u: Vector  # That sample's inputs.
    measured: Vector
    correction: Vector  # To add to that sample's step.
    bias: Vector  # To add to every later step.
    covariance: Matrix  # Of (next state, y).
    following: Vector
    y: Vector  # The outputs, and then any error bounds.
    jacobian: Matrix
    product: Matrix
    column: Vector

    @classmethod
    def of(
        cls, steps: Steps, y: Scaling, properties: ModelProperties, speed: float, extras: int
    ) -> "Observer":
        """A filter for a step that writes ``extras`` values after the outputs."""
        (noises, joint), inputs = properties.innovations.shape, properties.input_noise.size
        outputs, size = y.std.size, joint - y.std.size
        trust = _MOST_TRUST * properties.modelled * min(speed, 1.0) ** 2
        guessed, fitted = speed**2 - trust, trust * (np.arange(noises) < outputs)
        rate = speed / (_AVERAGED_SAMPLES + _AVERAGED_DEAD_TIME * properties.dead_time)
        rate *= max(1 - properties.modelled * (1 - properties.leftover**2), _LEAST_AVERAGING)
        return cls(
            steps,
            y.mean,
            y.std,
            np.sqrt(guessed) * properties.input_noise,
            np.sqrt(guessed / properties.energies + fitted)[:, None] * properties.innovations,
            (1 - trust) * y.std**2,
            -np.expm1(-rate),
            state=np.zeros(size),
            u=np.zeros(inputs),
            measured=np.zeros(outputs),
            correction=np.zeros(joint),
            bias=np.zeros(joint),
            covariance=np.zeros((joint, joint)),
            following=np.zeros(size),
            y=np.zeros(outputs + extras),
            jacobian=np.zeros((joint + extras, size + inputs)),
            product=np.zeros((size, joint)),
            column=np.zeros(joint),
        )

    def restart(self, state: Vector) -> None:
        """Take ``state`` for certain, and forget all errors."""
        self.state[:], self.steps.evaluations[:], self.steps.step_length[:] = state, 0, 0.0
        self.correction[:] = self.bias[:] = self.covariance[:] = 0.0


@inner
def _spread(observer: Observer) -> None:
    """From the covariance P of the state to that of (next state, y): J P J' + noise."""
    covariance, jacobian, product = observer.covariance, observer.jacobian, observer.product
    (size, joint), column = product.shape, observer.column
    transform(covariance, jacobian, product, column)
    for innovation in observer.innovations:
        add_outer(covariance, 1.0, innovation)
    for k in range(observer.u.size):
        for i in range(joint):
            slope = jacobian[i, size + k]
            column[i] = slope * observer.input_noise[k] if counts(slope) else 0.0
        add_outer(covariance, 1.0, column)


@inner
def observe(observer: Observer) -> int:
    """Compare ``measured`` with the step from ``state`` under ``u``; set correction and bias.

    A measurement that cannot be used is set to NaN, and its error is taken to be the usual one.
    """
    size, correction, bias = observer.state.size, observer.correction, observer.bias
    copy(observer.state, observer.following)
    step = observer.steps.exact
    status = call_step(step, observer.following, observer.u, observer.y, observer.jacobian)
    if status != OK:
        return status
    _spread(observer)

    correction.fill(0.0)
    for j in range(observer.measured.size):
        measured, std, own = observer.measured[j], observer.y_std[j], size + j
        error = measured - observer.y[j]
        if not min(abs(measured - observer.y_mean[j]), abs(error)) < IMPLAUSIBLE * std:
            observer.measured[j], error = np.nan, bias[own]
        copy(observer.covariance[own], observer.column)
        variance = observer.column[own] + observer.noise[j]
        if not np.isfinite(observer.y[j] + variance):
            return DIVERGED
        add_multiple(correction, (error - correction[own]) / variance, observer.column, bias.size)
        add_outer(observer.covariance, -1.0 / variance, observer.column)
        bias[own] += observer.averaging * (error - bias[own])
    for i in range(size):
        bias[i] += observer.averaging * (correction[i] - bias[i])
    return OK


@inner
def advance(observer: Observer) -> int:
    """Move ``state`` past the observed sample, whose inputs are now final."""
    steps, no_jacobian = observer.steps, observer.jacobian[:0]
    steps.lateness[0] = steps.step_length[0] = 0.0
    status = call_step(steps.quick, observer.state, observer.u, observer.y, no_jacobian)
    add_multiple(observer.state, 1.0, observer.correction, observer.state.size)
    return status


@kernel
def replay(frame: int) -> int:
    """Take one past sample, which is in ``u`` and ``measured``."""
    observer = unpack(frame, Observer)
    status = observe(observer)
    return advance(observer) if status == OK else status
