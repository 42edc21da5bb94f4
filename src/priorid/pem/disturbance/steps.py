"""The compiled step and correction of any plant with a disturbance model."""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import OK, Handle, call_step, correct_routine, inner, step_routine, unpack
from priorid.model.machine import copy
from priorid.pem.disturbance.noise import Update


class Filter(NamedTuple):
    """y = plant(x, u) + y_std s[heads], and (x+, s+)[targets] += update (s, e), from s+ = 0.

    e is the measured less the predicted y, over ``y_std``.
    """

    plant: Handle
    update: Update
    targets: Indices
    heads: Indices  # (outputs,), or empty if nothing is added to the outputs
    y_std: Vector
    signals: Vector  # (s, e)
    slopes: Matrix  # The plant's Jacobian by its state and inputs,
    wide_slopes: Matrix  # and by its theta as well.


@step_routine
def step(frame: int, state: Vector, drive: Vector, y: Vector, jacobian: Matrix) -> int:
    """``drive`` is u, and then the measured y for the innovation form. Without that, e is zero."""
    own = unpack(frame, Filter)
    size = own.slopes.shape[0] - y.size
    inputs, extra, signals = own.slopes.shape[1] - size, state.size - size, own.signals
    slopes = jacobian
    if jacobian.size:
        slopes = own.wide_slopes if jacobian.shape[1] > state.size + drive.size else own.slopes
    status = call_step(own.plant, state[:size], drive[:inputs], y, slopes)
    if status != OK:
        return status

    for k in range(extra):
        signals[k], state[size + k] = state[size + k], 0.0
    for j in range(y.size):
        if own.heads.size:
            y[j] += own.y_std[j] * signals[own.heads[j]]
        is_measured = drive.size > inputs and not np.isnan(drive[inputs + j])
        signals[extra + j] = (drive[inputs + j] - y[j]) / own.y_std[j] if is_measured else 0.0
    for row in range(own.targets.size):
        total = 0.0
        for k in range(signals.size):
            total += own.update.matrix[row, k] * signals[k]
        state[own.targets[row]] += total
    if jacobian.size:
        _differentiate(frame, drive, slopes, jacobian)
    return OK


@inner
def _differentiate(frame: int, drive: Vector, slopes: Matrix, jacobian: Matrix) -> None:
    own = unpack(frame, Filter)
    outputs, update = own.y_std.size, own.update
    size, extra = slopes.shape[0] - outputs, own.signals.size - outputs
    inputs, known = own.slopes.shape[1] - size, size + extra + drive.size
    parameters = slopes.shape[1] - size - inputs
    jacobian.fill(0.0)
    for i in range(slopes.shape[0]):
        source, row = slopes[i], jacobian[i if i < size else i + extra]
        copy(source, row[:size])
        copy(source[size:], row[size + extra : size + extra + inputs])
        copy(source[size + inputs :], row[known : known + parameters])
    for j in range(own.heads.size):
        jacobian[size + extra + j, size + own.heads[j]] = own.y_std[j]

    for i in range(own.targets.size):
        row = jacobian[own.targets[i]]
        for k in range(extra):
            row[size + k] += update.matrix[i, k]
        for j in range(drive.size - inputs):
            gain, by_output = update.matrix[i, extra + j] / own.y_std[j], jacobian[size + extra + j]
            if gain != 0.0 and not np.isnan(drive[inputs + j]):
                for k in range(row.size):
                    row[k] -= gain * by_output[k]
                row[size + extra + inputs + j] += gain
    for k in range(update.slopes.size if jacobian.shape[1] > known else 0):
        target, column = own.targets[update.places[k, 0]], known + parameters + update.places[k, 2]
        jacobian[target, column] += update.slopes[k] * own.signals[update.places[k, 1]]


@correct_routine
def correct(frame: int, state: Vector, predicted: Vector, measured: Vector) -> int:
    """Add the gain times the innovation."""
    own = unpack(frame, Filter)
    extra = own.signals.size - measured.size
    for j in range(measured.size):
        if not np.isnan(measured[j]):
            error = (measured[j] - predicted[j]) / own.y_std[j]
            for row in range(own.targets.size):
                state[own.targets[row]] += own.update.matrix[row, extra + j] * error
    return OK
