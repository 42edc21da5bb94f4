"""The compiled predictor that all NARX structures share: coefficients times features."""

from typing import NamedTuple

from priorid.arrays import IndexMatrix, Matrix, Vector
from priorid.compiled import OK, Handle, call_map, inlined, map_routine, unpack


class Box(NamedTuple):
    """How regressors are scaled, and the limits at which a nonlinear part stops seeing them."""

    centre: Vector
    gain: Vector  # 1 / standard deviation
    low: Vector
    high: Vector


class Predictor(NamedTuple):
    """y = y_centre + y_std * coefficients @ [1, z, nonlinear(phi)], with z the scaled phi."""

    box: Box
    y_centre: Vector
    y_std: Vector
    coefficients: Matrix  # (outputs, features)
    owners: IndexMatrix  # (estimated coefficients, 2): the output and feature of each
    nonlinear: Handle
    features: Vector
    slopes: Matrix  # (nonlinear features, regressors)


@inlined
def dot(a: Vector, b: Vector) -> float:
    """a'b in four sums at once, since each sample of a run waits for the one before."""
    s0 = s1 = s2 = s3 = 0.0
    for i in range(a.size // 4):
        s0 += a[4 * i] * b[4 * i]
        s1 += a[4 * i + 1] * b[4 * i + 1]
        s2 += a[4 * i + 2] * b[4 * i + 2]
        s3 += a[4 * i + 3] * b[4 * i + 3]
    for i in range(a.size % 4):
        s0 += a[a.size - 1 - i] * b[a.size - 1 - i]
    return (s0 + s1) + (s2 + s3)


@inlined
def clip_and_scale(box: Box, phi: Vector, z: Vector, slope: Vector) -> None:
    """Write the scaled regressors, held inside the box, and dz/dphi."""
    for i in range(phi.size):
        held = min(max(phi[i], box.low[i]), box.high[i])
        z[i] = (held - box.centre[i]) * box.gain[i]
        slope[i] = box.gain[i] if held == phi[i] else 0.0


@map_routine
def predict(frame: int, phi: Vector, y: Vector, jacobian: Matrix) -> int:
    """The map of a :class:`Predictor`. It fills the Jacobian up to the last coefficient."""
    model = unpack(frame, Predictor)
    features, size = model.features, phi.size
    for i in range(size):
        features[1 + i] = (phi[i] - model.box.centre[i]) * model.box.gain[i]
    if model.nonlinear:
        slopes = model.slopes if jacobian.size else jacobian
        status = call_map(model.nonlinear, phi, features[1 + size :], slopes)
        if status != OK:
            return status
    for j in range(y.size):
        y[j] = model.y_centre[j] + model.y_std[j] * dot(model.coefficients[j], features)

    for j in range(jacobian.shape[0]):
        row, coefficients, y_std = jacobian[j], model.coefficients[j], model.y_std[j]
        row.fill(0.0)
        for i in range(size):
            row[i] = y_std * coefficients[1 + i] * model.box.gain[i]
        for k in range(model.slopes.shape[0]):
            weight = y_std * coefficients[1 + size + k]
            for i in range(size):
                row[i] += weight * model.slopes[k, i]
    if jacobian.shape[1] > size:
        for p in range(model.owners.shape[0]):
            j = model.owners[p, 0]
            jacobian[j, size + p] = model.y_std[j] * features[model.owners[p, 1]]
    return OK
