"""The one compiled recursion that turns a step's Jacobians into the sensitivities of a run.

With S = d state / d(theta, initial state), each sample does::

    (S, dy) <- d(next state, y) / d state  S  +  d(next state, y) / d(theta, initial state)
"""

import math
from threading import Event
from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.compiled import (
    DIVERGED,
    OK,
    Frame,
    Handle,
    call_step,
    inlined,
    kernel,
    raise_on_failure,
    unpack,
)
from priorid.compiled.frames import address_of
from priorid.compiled.lanes import keep, load, store
from priorid.model.machine import has_run_away
from priorid.pem.losses.base import block_rows

_LANES, _STRIP = 8, 32  # Four SIMD values at once hide the latency of their sums.
_FLUSH_STEPS, _DIED_OUT = 16, 1e-60


class Segments(NamedTuple):
    """Stretches of the stacked signals. Each is run from an initial state of its own."""

    u: Matrix
    y: Matrix
    y_std: Vector
    loss_scale: Vector  # (outputs,): the scaled error beyond which the loss grows ever more slowly
    starts: Indices
    stops: Indices


class _Run(NamedTuple):
    """Rows of sensitivities hold the columns [theta, r, hidden], padded to whole strips."""

    step: Handle
    segments: Segments
    size: int  # of theta
    initial: Matrix  # (segments, state)
    initial_slopes: Tensor  # (segments, state, theta + 1 + hidden), or empty if X(0) = I
    state: Vector
    y: Vector
    jacobian: Matrix  # (state + outputs, state + inputs + theta), or empty
    sources: Indices  # (state,): the nonzero slopes in one row of the Jacobian
    even: Matrix  # (state + outputs, columns): the sensitivities before an even sample
    odd: Matrix
    block: Matrix  # (outputs * rows, columns): rows of [J r X], X = dr / dx(0)
    cross: Matrix  # (segments * outputs * hidden, columns): X'[J r X]


def run_segments(
    step: Frame,
    segments: Segments,
    initial: Matrix,
    initial_slopes: Tensor,
    size: int,
    hidden: int,
    kept: Tensor | None,
    cancelled: Event,
) -> tuple[Tensor, Tensor]:
    """Run the segments, and return the products of their scaled errors r and sensitivities.

    J is dr / dtheta for ``size`` parameters, and X is dr / dx(0) for ``hidden`` states; either
    may be 0. Returns each output's [J r]'[J r] over all segments, and X'[J r X] for each
    segment and output in turn. ``kept`` receives [J r X] itself, (outputs, steps, columns).
    Raises DivergenceError if a run does not stay finite.
    """
    count, states = initial.shape
    outputs, inputs = segments.y.shape[1], segments.u.shape[1]
    used = size + 1 + hidden
    columns = -(-used // _STRIP) * _STRIP if used > 1 else 1
    rows = min(block_rows(outputs * (size + _STRIP)), int((segments.stops - segments.starts).sum()))
    shape = (states + outputs, states + inputs + size) if used > 1 else (0, 0)
    # Lanes are loaded past the end of the Jacobian, and then masked.
    jacobian = np.zeros(shape[0] * shape[1] + columns)[: shape[0] * shape[1]].reshape(shape)
    run = _Run(
        step,
        segments,
        size,
        initial,
        initial_slopes,
        np.empty(states),
        np.empty(outputs),
        jacobian,
        np.empty(states, dtype=np.int64),
        _aligned(states + outputs, columns),
        _aligned(states + outputs, columns),
        _aligned(outputs * rows, columns),
        _aligned(count * outputs * hidden, columns),
    )
    run.cross.fill(0.0)
    frame, grams = Frame(run), np.zeros((outputs, size + 1, size + 1))
    blocks = run.block.reshape(outputs, rows, columns)
    segment, t, done = 0, int(segments.starts[0]), 0
    while segment < count and not cancelled.is_set():
        status, segment, t, filled = _fill_block(frame.address, segment, t, hidden)
        raise_on_failure(status)
        if kept is not None:
            kept[:, done : done + filled] = blocks[:, :filled, :used]
            done += filled
        if kept is None:
            _add_grams(grams, blocks[:, :filled])
    if kept is not None:  # One tall product is quicker than several.
        _add_grams(grams, kept[:, :done])
    cross = run.cross.reshape(count * outputs, hidden, columns)[..., :used]
    if not (np.isfinite(grams).all() and np.isfinite(cross).all()):
        raise_on_failure(DIVERGED)
    return grams, cross


@np.errstate(over="ignore", invalid="ignore")
def _add_grams(grams: Tensor, rows: Tensor) -> None:
    for gram, own in zip(grams, rows[..., : grams.shape[1]], strict=True):
        gram += own.T @ own


def _aligned(rows: int, columns: int) -> Matrix:
    memory = np.empty(rows * columns + _LANES)
    first = -address_of(memory) // 8 % _LANES
    return memory[first : first + rows * columns].reshape(rows, columns)


@kernel
def _fill_block(frame: int, segment: int, t: int, hidden: int) -> tuple[int, int, int, int]:
    """Go on from row ``t`` of ``segment`` until the block is full or the segments end."""
    run = unpack(frame, _Run)
    segments, rows = run.segments, run.block.shape[0] // run.y.size
    for row in range(rows):
        before, after = (run.odd, run.even) if t % 2 else (run.even, run.odd)
        if t == segments.starts[segment]:
            _restart(run, segment, hidden, before)
        status = call_step(run.step, run.state, segments.u[t], run.y, run.jacobian)
        if status != OK:
            return status, segment, t, row
        if run.jacobian.size:
            _propagate(run, before, after)
            if t % _FLUSH_STEPS == 0:
                _flush(after)

        for j in range(run.y.size):
            scale, error = 0.0, 0.0
            if not np.isnan(segments.y[t, j]):
                scale = 1 / segments.y_std[j]
                error = (run.y[j] - segments.y[t, j]) * scale
            if has_run_away(error, 1.0):
                return DIVERGED, segment, t, row
            ratio = (error / segments.loss_scale[j]) ** 2
            if ratio > 1e-12:  # The signed root of the robust loss takes the error's place.
                shrinkage = math.sqrt(math.log1p(ratio) / ratio)
                scale, error = scale / ((1 + ratio) * shrinkage), error * shrinkage
            line = j * rows + row
            for column in range(0, after.shape[1] if run.jacobian.size else 0, _LANES):
                store(run.block, line, column, load(after, run.state.size + j, column) * scale)
            run.block[line, run.size] = error
            _add_cross(run, line, (segment * run.y.size + j) * hidden, hidden)

        t += 1
        if t == segments.stops[segment]:
            segment += 1
            if segment == segments.starts.size:
                return OK, segment, t, row + 1
            t = segments.starts[segment]
    return OK, segment, t, rows


@inlined
def _restart(run: _Run, segment: int, hidden: int, sensitivity: Matrix) -> None:
    for i in range(run.state.size):
        run.state[i] = run.initial[segment, i]
    sensitivity.fill(0.0)
    for i in range(0 if run.initial_slopes.size else hidden):
        sensitivity[i, run.size + 1 + i] = 1.0
    for i in range(run.initial_slopes.shape[1]):
        for column in range(run.initial_slopes.shape[2]):
            sensitivity[i, column] = run.initial_slopes[segment, i, column]


@inlined
def _propagate(run: _Run, before: Matrix, after: Matrix) -> None:
    jacobian = run.jacobian
    first = jacobian.shape[1] - run.size
    for row in range(after.shape[0]):
        count = 0
        for i in range(run.state.size):  # Most of a lag window's Jacobian is zero.
            run.sources[count] = i
            count += jacobian[row, i] != 0.0
        for at in range(0, after.shape[1], _STRIP):
            in_theta = (1 << min(max(run.size - at, 0), _STRIP)) - 1
            a = keep(in_theta, load(jacobian, row, first + at))
            b = keep(in_theta >> 8, load(jacobian, row, first + at + 8))
            c = keep(in_theta >> 16, load(jacobian, row, first + at + 16))
            d = keep(in_theta >> 24, load(jacobian, row, first + at + 24))
            for k in range(count):
                i = run.sources[k]
                slope = jacobian[row, i]
                a += load(before, i, at) * slope
                b += load(before, i, at + 8) * slope
                c += load(before, i, at + 16) * slope
                d += load(before, i, at + 24) * slope
            store(after, row, at, a)
            store(after, row, at + 8, b)
            store(after, row, at + 16, c)
            store(after, row, at + 24, d)


@inlined
def _flush(sensitivity: Matrix) -> None:
    """Effects that have died out become zero, because subnormal numbers are slow."""
    for row in range(sensitivity.shape[0]):
        for column in range(0, sensitivity.shape[1], _LANES):
            values = load(sensitivity, row, column)
            store(sensitivity, row, column, keep(values * values > _DIED_OUT**2, values))


@inlined
def _add_cross(run: _Run, line: int, first: int, hidden: int) -> None:
    for i in range(hidden):
        slope = run.block[line, run.size + 1 + i]
        for column in range(0, run.block.shape[1] if slope != 0.0 else 0, _LANES):
            total = load(run.cross, first + i, column) + load(run.block, line, column) * slope
            store(run.cross, first + i, column, total)
