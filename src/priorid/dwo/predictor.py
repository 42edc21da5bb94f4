"""The compiled map from phi to y: the anchor, plus DWO's estimate of what the anchor misses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import OK, Frame, Handle, Handles, call_map, inlined, map_routine, unpack
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.solver.certificate import ANSWER_SIZE


class _Part(NamedTuple):
    """The regressors that one part reads, and room for its results."""

    columns: Indices
    phi: Vector
    values: Vector
    slopes: Matrix


class Predictor(NamedTuple):
    """The anchor's map, if there is one, and a solver for each output."""

    anchor: Handle
    anchor_part: _Part
    solvers: Indices
    solver_part: _Part
    a: Vector
    sigma: Vector
    delta: Vector
    no_slopes: Matrix


def bind_predictor(
    anchor: Frame | None,
    anchor_columns: Indices,
    solvers: Sequence[Frame],
    columns: Indices,
    classes: Sequence[FunctionClass],
) -> Frame:
    """The map. Given room for twice the outputs, it adds the root of each one's cost (38)."""

    def part(columns: Indices, values: int, slopes: int) -> _Part:
        size = len(columns)
        return _Part(columns, np.empty(size), np.zeros(values), np.zeros((slopes, size)))

    fields = Predictor(
        anchor,
        part(anchor_columns, len(classes), len(classes)),
        Handles.of(solvers),
        part(columns, ANSWER_SIZE, 2),
        np.array([prior.a for prior in classes]),
        np.array([prior.sigma for prior in classes]),
        np.array([prior.delta for prior in classes]),
        np.empty((0, 0)),
    )
    return _predict.bind(fields)


@inlined
def evaluate_anchor(model: Predictor, phi: Vector, with_slopes: bool) -> int:
    """Hand each part its regressors, and set the anchor's values."""
    base = model.anchor_part
    for part in (base, model.solver_part):
        for i in range(part.columns.size):
            part.phi[i] = phi[part.columns[i]]
    if not model.anchor:
        return OK
    return call_map(
        model.anchor, base.phi, base.values, base.slopes if with_slopes else model.no_slopes
    )


@map_routine
def _predict(frame: int, phi: Vector, y: Vector, jacobian: Matrix) -> int:
    model = unpack(frame, Predictor)
    base, own, outputs = model.anchor_part, model.solver_part, model.solvers.size
    status = evaluate_anchor(model, phi, jacobian.size > 0)
    if status != OK:
        return status

    jacobian.fill(0.0)
    for j in range(outputs):
        slopes = own.slopes if jacobian.size else model.no_slopes
        if model.delta[j] == 0:  # Then all the weights are zero.
            own.values.fill(0.0)
            slopes.fill(0.0)
        else:
            status = call_map(model.solvers[j], own.phi, own.values, slopes)
            if status != OK:
                return status
        y[j] = base.values[j] + model.a[j] + own.values[0]
        if y.size > outputs:
            y[outputs + j] = np.sqrt(own.values[1] ** 2 + model.sigma[j] ** 2 * own.values[2])
        if jacobian.size:
            for i in range(base.columns.size):
                jacobian[j, base.columns[i]] = base.slopes[j, i]
            for i in range(own.columns.size):
                jacobian[j, own.columns[i]] += own.slopes[0, i]
                if y.size > outputs:
                    jacobian[outputs + j, own.columns[i]] = own.slopes[1, i]
    return OK
