"""Stages, such as affine systems and static curves, and the step of several in series.

Each stage is a step routine of its own states, signals and parameters. The series passes each
one's signals on to the next, and their derivatives by the chain rule.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from priorid import symbolic
from priorid.arrays import IndexMatrix, Indices, Matrix, Tensor, Vector
from priorid.compiled import OK, Frame, Handles, call_step, inlined, step_routine, unpack
from priorid.pem.continuation import Continuation, continued_step, continued_symbolic_step
from priorid.symbolic import Expression, joined, picked

_COMPLEX_STEP = 1e-30


class Sizes(NamedTuple):
    """How many of each a stage has."""

    states: int
    inputs: int
    outputs: int
    parameters: int


class Part(NamedTuple):
    """Some entries of an affine stage, and the parameters that they depend on.

    ``matrices`` maps rows of those parameters, which may be complex, to a matrix each.
    """

    matrices: Callable[[NDArray[Any]], NDArray[Any]]
    rows: Indices
    columns: Indices
    parameters: Indices


class Affine(NamedTuple):
    """(next state, outputs) = M (state, inputs, 1). Entries of M at the same place add up."""

    sizes: Sizes
    places: IndexMatrix  # (entries, 2): row and column
    values: Vector
    slope_places: IndexMatrix  # (entries of dM/dtheta, 3): row, column and parameter
    slopes: Vector

    @classmethod
    def fixed(cls, sizes: Sizes, rows: Indices, columns: Indices, values: Vector) -> "Affine":
        """A stage with no parameters."""
        places = np.column_stack([rows, columns])
        return cls(sizes, places, values, np.empty((0, 3), dtype=np.int64), np.empty(0))

    @classmethod
    def scaling(cls, gain: Vector, offset: Vector) -> "Affine":
        """outputs = gain * inputs + offset."""
        size, places = gain.size, np.arange(2 * gain.size)
        values = np.concatenate([gain, offset])
        return cls.fixed(Sizes(0, size, size, 0), places % size, np.minimum(places, size), values)

    @classmethod
    def of_parts(cls, sizes: Sizes, parts: Iterable[Part], theta: Vector) -> "Affine":
        """The sum of ``parts`` at ``theta``. A complex step gives their exact derivatives."""
        found = []
        for matrices, rows, columns, own in parts:
            stepped = matrices(theta[own] + 1j * _COMPLEX_STEP * np.eye(own.size))
            matrix, slopes = stepped[0].real, stepped.imag / _COMPLEX_STEP
            (row, column), (p, i, k) = np.nonzero(matrix), np.nonzero(slopes)
            places = np.column_stack([rows[row], columns[column]])
            slope_places = np.column_stack([rows[i], columns[k], own[p]])
            found.append((places, matrix[row, column], slope_places, slopes[p, i, k]))
        return cls(sizes, *map(np.concatenate, zip(*found, strict=True)))

    def between(self, gain: Vector, offset: Vector, std: Vector, mean: Vector) -> "Affine":
        """This stage after gain * inputs + offset and before std * outputs + mean, as one."""
        states, inputs, outputs, _ = self.sizes
        one, zeros, ones = states + inputs, np.zeros(states), np.ones(states)
        by_row, by_column = np.concatenate([ones, std]), np.concatenate([ones, gain, [1.0]])
        shifts = np.concatenate([zeros, offset, [0.0]])

        @np.errstate(over="ignore", invalid="ignore")  # The run of such a trial diverges.
        def scaled(places: IndexMatrix, values: Vector) -> tuple[IndexMatrix, Vector]:
            columns, values = places[:, 1], values * by_row[places[:, 0]]
            shifted = shifts[columns] != 0
            constants = places[shifted]
            constants[:, 1] = one
            parts = values * by_column[columns], (values * shifts[columns])[shifted]
            return np.concatenate([places, constants]), np.concatenate(parts)

        places, values = scaled(self.places, self.values)
        places = np.concatenate([places, [(states + j, one) for j in range(outputs)]])
        slopes = scaled(self.slope_places, self.slopes)
        return Affine(self.sizes, places, np.concatenate([values, mean]), *slopes)


class Hinges(NamedTuple):
    """A curve for each channel: c + d v + sum_k w_k sqrt((v - b_k)^2 + s_k^2).

    Each term bends the curve at b_k, over a width s_k. Few of them make a saturation, a dead zone
    or a smooth curve, and beyond the last the curve goes on straight. For each channel in turn,
    ``theta`` holds c and d, and then w, b and s of each bend.

    Those are the stage's parameters, unless there are ``columns``. Then the weights alone are, each
    the parameter in its entry of ``columns``, and c falls by its entry of ``levels`` as it grows.
    """

    sizes: Sizes
    bends: Indices  # (channels,)
    theta: Vector
    columns: Indices = np.empty(0, dtype=np.int64)
    levels: Vector = np.empty(0)


class Continued(NamedTuple):
    """Stages in series, which go on along ``lines``."""

    stages: Sequence["Stage"]
    lines: Sequence[Continuation]

    @property
    def sizes(self) -> Sizes:
        each = [stage.sizes for stage in self.stages]
        states, _, _, parameters = map(sum, zip(*each, strict=True))
        return Sizes(states, each[0].inputs, each[-1].outputs, parameters)


Stage: TypeAlias = Affine | Hinges | Continued


class _Affine(NamedTuple):
    stage: Affine
    known: Vector  # (state, inputs, 1)
    results: Vector


class _Series(NamedTuple):
    stages: Indices  # Their frames.
    sizes: IndexMatrix
    buffers: Indices  # The frame of each stage's _Buffers.
    slopes: Tensor  # (2, widest signal, columns): d signal / d(state, u, theta), in and out


class _Buffers(NamedTuple):
    signal: Vector
    jacobian: Matrix


def in_series(stages: Sequence[Stage]) -> Frame:
    """The step of the stages in turn. Their states, and their parameters, follow each other."""
    if len(stages) == 1 and isinstance(stages[0], Affine):
        return _bound(stages[0])
    sizes = np.array([stage.sizes for stage in stages])
    buffers = [
        Frame(_Buffers(np.empty(outputs), np.empty((states + outputs, states + inputs + own))))
        for states, inputs, outputs, own in sizes.tolist()
    ]
    columns = sizes[:, 0].sum() + sizes[0, 1] + sizes[:, 3].sum()
    slopes = np.empty((2, sizes[:, 1:3].max(), columns))
    steps = Handles.of([_bound(stage) for stage in stages])
    return _series_step.bind(_Series(steps, sizes, Handles.of(buffers), slopes))


def _bound(stage: Stage) -> Frame:
    if isinstance(stage, Continued):
        return continued_step(in_series(stage.stages), stage.lines)
    if isinstance(stage, Hinges):
        return _hinges_step.bind(stage)
    states, inputs, outputs, _ = stage.sizes
    return _affine_step.bind(
        _Affine(stage, np.ones(states + inputs + 1), np.empty(states + outputs))
    )


def symbolic_series(
    stages: Sequence[Stage], x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    """:func:`in_series` as CasADi's expressions."""
    signal, following, first = u, [], 0
    for stage in stages:
        if isinstance(stage, Hinges):
            signal = _symbolic_curves(stage, signal)
            continue
        states = stage.sizes.states
        own = picked(x, range(first, first + states))
        if isinstance(stage, Continued):
            inner = partial(symbolic_series, stage.stages)
            results = joined(*continued_symbolic_step(inner, stage.lines, own, signal)).elements()
        else:
            results = _symbolic_affine(stage, joined(own, signal, 1))
        following += results[:states]
        signal, first = joined(*results[states:]), first + states
    return joined(*following), signal


def _symbolic_affine(stage: Affine, known: Expression) -> list[Expression]:
    results, entries = [0.0] * (stage.sizes.states + stage.sizes.outputs), known.elements()
    for (row, column), value in zip(stage.places.tolist(), stage.values.tolist(), strict=True):
        results[row] += value * entries[column]
    return results


def _symbolic_curves(stage: Hinges, signal: Expression) -> Expression:
    parts, values = np.split(stage.theta, np.cumsum(2 + 3 * stage.bends)[:-1]), []
    for v, theta in zip(signal.elements(), parts, strict=True):
        bends = [symbolic.sqrt((v - b) ** 2 + s**2) * w for w, b, s in theta[2:].reshape(-1, 3)]
        values.append(v * theta[1] + theta[0] + sum(bends))
    return joined(*values)


@step_routine
def _affine_step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    stage, known, results = unpack(frame, _Affine)
    for i in range(state.size):
        known[i] = state[i]
    for i in range(u.size):
        known[state.size + i] = u[i]
    results.fill(0.0)
    for k in range(stage.values.size):  # Unsigned indices spare the test for a negative one.
        row, column = np.uint64(stage.places[k, 0]), np.uint64(stage.places[k, 1])
        results[row] += stage.values[k] * known[column]
    for i in range(state.size):
        state[i] = results[i]
    for j in range(y.size):
        y[j] = results[state.size + j]

    if jacobian.size:
        jacobian.fill(0.0)
        signals, at = known.size - 1, stage.slope_places
        for k in range(stage.values.size):
            if stage.places[k, 1] < signals:
                row, column = np.uint64(stage.places[k, 0]), np.uint64(stage.places[k, 1])
                jacobian[row, column] += stage.values[k]
        for k in range(stage.slopes.size if jacobian.shape[1] > signals else 0):
            row, column = np.uint64(at[k, 0]), np.uint64(signals + at[k, 2])
            jacobian[row, column] += stage.slopes[k] * known[np.uint64(at[k, 1])]
    return OK


@step_routine
def _hinges_step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    stage = unpack(frame, Hinges)
    theta, first, bend = stage.theta, 0, 0
    jacobian.fill(0.0)
    for j in range(u.size):
        value, slope = theta[first] + theta[first + 1] * u[j], theta[first + 1]
        last = first + 2 + 3 * stage.bends[j]
        for k in range(first + 2, last, 3):
            weight, distance, width = theta[k], u[j] - theta[k + 1], theta[k + 2]
            root = math.sqrt(distance * distance + width * width)
            value += weight * root
            if jacobian.size and root > 0:
                share = weight / root
                slope += share * distance
                if stage.columns.size:
                    jacobian[j, u.size + stage.columns[bend]] = root - stage.levels[bend]
                else:
                    jacobian[j, u.size + k] = root
                    jacobian[j, u.size + k + 1] = -share * distance
                    jacobian[j, u.size + k + 2] = share * width
            bend += 1
        y[j] = value
        if jacobian.size:
            jacobian[j, j] = slope
        if jacobian.size and not stage.columns.size:
            jacobian[j, u.size + first] = 1.0
            jacobian[j, u.size + first + 1] = u[j]
        first = last
    return OK


@step_routine
def _series_step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    series = unpack(frame, _Series)
    signal, first, parameter = u, 0, state.size + u.size
    if jacobian.size:
        for i in range(u.size):
            series.slopes[0, i, :parameter].fill(0.0)
            series.slopes[0, i, state.size + i] = 1.0
    for k in range(series.stages.size):
        buffers, states = unpack(series.buffers[k], _Buffers), series.sizes[k, 0]
        own = buffers.jacobian if jacobian.size else jacobian
        call_step(series.stages[k], state[first : first + states], signal, buffers.signal, own)
        if jacobian.size:
            incoming, outgoing = series.slopes[k % 2], series.slopes[1 - k % 2]
            is_last, columns = k == series.stages.size - 1, jacobian.shape[1]
            # A signal depends on no parameter of a later stage.
            reached = columns if is_last else min(parameter + series.sizes[k, 3], columns)
            for row in range(own.shape[0]):
                if row < states or is_last:
                    target = jacobian[first + row]
                else:
                    target = outgoing[row - states, :reached]
                _chain(own[row], incoming, states, signal.size, first, parameter, target)
        signal, first, parameter = buffers.signal, first + states, parameter + series.sizes[k, 3]

    for j in range(y.size):
        y[j] = signal[j]
    return OK


@inlined
def _chain(
    own: Vector, incoming: Matrix, states: int, inputs: int, first: int, parameter: int, row: Vector
) -> None:
    """Place a stage's ``own`` row: its states at ``first``, its parameters at ``parameter``."""
    row.fill(0.0)
    earlier = row[:parameter]
    for i in range(inputs):
        slope, source = own[states + i], incoming[i]
        if slope != 0.0:
            for column in range(earlier.size):
                earlier[column] += slope * source[column]
    for i in range(states):
        row[first + i] = own[i]
    later, slopes = row[parameter:], own[states + inputs :]
    for p in range(min(later.size, slopes.size)):
        later[p] = slopes[p]
